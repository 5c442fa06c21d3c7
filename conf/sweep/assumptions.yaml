# Which of the timings depend on what was fitted or assumed: the duplex, the pace, and how models are sent
# The other sweeps have half duplex, 1,100 ms a batch and serial sends. Only to_accuracy trains here.
# Without jitter, equal workers with concurrent sends stay in step, which real boards would not.
labels: [stragglers, slowdown]
settings: {device: odroid_xu4, device.jitter: 0.05, epochs: 30, slowdown: 3, cluster.timing_only: true}

paper:
  time: &time
    stays_simulated: true
    grid: &assumed
      net.duplex: [half, full]
      step_ms: [550, 1100, 2200]
      net.sends: [serial, concurrent]
    cases:
      sync: {method: sync, grid: &sizes {net.mbps: [100, 1000], workers: [1, 2, 3, 4, 5, 6, 8, 12, 16]}}
      async: {method: async, grid: *sizes}
    stages: 3
  lrs: &lrs
    stays_simulated: true
    settings: {net.mbps: 100}
    grid: *assumed
    cases:
      flat: {method: async, grid: {workers: [4, 8, 12, 16]}}
      1-2-4: {method: lrs, topology: 1-2-4, workers: 4}
      1-2-8: {method: lrs, topology: 1-2-8, workers: 8}
      1-3-12: {method: lrs, topology: 1-3-12, workers: 12}
      1-4-16: {method: lrs, topology: 1-4-16, workers: 16}
  dispatch: &dispatch
    stays_simulated: true
    settings: {method: async, workers: 8}
    grid: *assumed
    cases:
      static: {dispatch: static, grid: &slowed {net.mbps: [100, 1000], stragglers: [2]}}
      dynamic: {dispatch: dynamic, grid: *slowed}
  to_accuracy:  # as in sync_async, with one size and one seed
    stays_simulated: true
    settings: {cluster.timing_only: false, net.mbps: 100, workers: 8}
    grid: *assumed
    cases:
      sync: {method: sync}
      async: {method: async}
      matched: {method: async, lr: 0.02}
    stages: 30

quick:
  time: {<<: *time, grid: &one_pace {<<: *assumed, step_ms: [1100]}}
  lrs: {<<: *lrs, grid: *one_pace}
  dispatch: {<<: *dispatch, grid: *one_pace}

toy:
  settings: {model: svm, epochs: 3, batch_size: 512}
  time:
    <<: *time
    grid: {net.duplex: [half], step_ms: [20], net.sends: [serial, concurrent], net.mbps: [100], workers: [4]}
    cases: {sync: {method: sync}, async: {method: async}}
  lrs:
    <<: *lrs
    grid: {net.duplex: [half], step_ms: [20], net.sends: [serial]}
    cases: {flat: {method: async, workers: 4}, 1-2-4: {method: lrs, topology: 1-2-4, workers: 4}}
