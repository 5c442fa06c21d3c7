# @package _global_
# FedAvg with Adam on the leader
defaults: [fedavg, _self_]

method:
  name: fedadam
  outer: adam
  outer_options: {lr: 0.01, beta1: 0.9, beta2: 0.99, tau: 0.001}
