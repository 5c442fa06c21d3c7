# @package _global_
# Nodes train whole epochs of their own rows, and the leader takes the weighted mean
defaults:
  - override /optimizer: plain_sgd

method:
  name: fedavg
  local_epochs: 1
  fraction: 1.0
  reset_optimizer: true
