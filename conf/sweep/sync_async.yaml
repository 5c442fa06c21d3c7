# Figures 7-10: accuracy and training time of sync and async, after 10, 20 and 30 epochs
# The times are those of batch_time's runs. Assumed: the cluster sizes, and 100 Mbps for accuracy.
defaults: [batch_time, _self_]

quick:
  time: {stages: 3}
  accuracy:
    stays_simulated: true
    settings: {net.mbps: 100}
    grid: {method: [sync, async], workers: [1, 4, 8, 16]}
    stages: 3

paper:
  time: {stages: 3}
  accuracy:
    stays_simulated: true
    settings: {net.mbps: 100}
    grid: {method: [sync, async], workers: [1, 2, 4, 8, 12, 16]}
    stages: 3
    seeds: 3

toy:
  time: {stages: 3}
  curve: {stages: 3}
  accuracy:
    stays_simulated: true
    grid: {method: [sync, async], workers: [1, 2]}
    stages: 3
