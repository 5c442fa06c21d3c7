# @package _global_
# FedAvg whose local steps are pulled towards the round's weights
defaults: [fedavg, _self_]

method:
  name: fedprox
  local_rule: proximal
  local_rule_options: {mu: 0.01}
