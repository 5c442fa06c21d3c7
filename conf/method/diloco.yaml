# @package _global_
# AdamW on the nodes, and Nesterov momentum on the leader
defaults:
  - override /optimizer: adamw

method:
  name: diloco
  local_epochs: 1
  outer_lr: 0.7
  outer_momentum: 0.9

optimizer:
  weight_decay: 0.01
