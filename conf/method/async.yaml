# Each worker's weights are mixed in as they arrive
name: async
aggregation: async
mixing: 0.5
staleness_decay: 0.0
