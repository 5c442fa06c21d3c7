# @package _global_
# Nodes keep their data, and take as many steps a round as suits a time budget
method:
  name: adaptive_tau
  protocol: tau
  tau: null           # or a fixed number of steps, which is the baseline
  budget_seconds: 15

optimizer:
  momentum: 0.0       # the analysis is of plain SGD
