# @package _global_
# FedAvg with control variates against drift, at twice the traffic
defaults: [fedavg, _self_]

method:
  name: scaffold
  aggregation: scaffold
  local_rule: scaffold
