# Figures 7-10: accuracy and training time of sync and async, after 10, 20 and 30 epochs
# The times are those of batch_time's runs. Assumed: 100 Mbps for accuracy.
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
    grid: {method: [sync, async], workers: [1, 2, 4, 6, 8, 10, 12, 14, 16]}
    stages: 3
    seeds: 3
  to_accuracy: &to_accuracy
    stays_simulated: true
    settings: {net.mbps: 100}
    grid: {workers: [1, 4, 8, 16]}
    cases:  # (w + wᵢ)/2 halves each step of async, and twice the rate makes up for that
      sync: {method: sync}
      async: {method: async}
      matched: {method: async, lr: 0.02}
    stages: 30
    seeds: 3

whole:
  whole: {stages: 3}

toy:
  time: {stages: 3}
  curve: {stages: 3}
  accuracy:
    stays_simulated: true
    grid: {method: [sync, async], workers: [1, 2]}
    stages: 3
  to_accuracy: {<<: *to_accuracy, grid: {workers: [2]}, seeds: 1}
