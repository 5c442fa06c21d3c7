# Leader role splitting: sync inside each group and async above
name: lrs
aggregation: async
group_aggregation: sync
default_topology: auto
