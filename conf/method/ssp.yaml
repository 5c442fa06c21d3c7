# Async, but no worker runs more than staleness_bound jobs ahead
name: ssp
aggregation: ssp
staleness_bound: 3
