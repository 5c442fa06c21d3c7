# Choosing sync or async during the run, against each alone: the time to a target accuracy
# Eight emulated ODROIDs, all equal or with two of them 3 times slower. Not in the paper.
labels: [stragglers, slowdown]
settings: {device: odroid_xu4, net.duplex: half, workers: 8, slowdown: 3, epochs: 40,
           target_accuracy: 0.95, score_every_epochs: 0.5}

quick:
  time: &time
    stays_simulated: true
    grid: {net.mbps: [100, 1000], stragglers: [0, 2]}
    cases:
      sync: {method: sync}
      async: {method: async}
      auto: {method: sync, method.aggregation: auto}

paper:
  time: {<<: *time, seeds: 3}

toy:
  settings: {model: svm, step_ms: 100, epochs: 2, target_accuracy: 0.5}
  time: {<<: *time, grid: {net.mbps: [100], stragglers: [2]}}
