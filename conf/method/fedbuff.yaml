# @package _global_
# Asynchronous FedAvg: the leader takes a step for every few updates
defaults: [fedavg, _self_]

method:
  name: fedbuff
  aggregation: buffered
  aggregation_options: {buffer: 10}
