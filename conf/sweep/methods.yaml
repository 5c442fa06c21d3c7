# Every method on the same devices and links, with its defaults: accuracy against time
# Eight emulated ODROIDs at 100 Mbps, all equal or with half of them 5 times slower.
labels: [stragglers, slowdown]
settings: {device: odroid_xu4, net.mbps: 100, net.duplex: half, workers: 8, slowdown: 5, epochs: 15}

quick:
  curves: &curves
    procedure: timeline
    stays_simulated: true
    grid: {stragglers: [0, 4]}
    cases:
      sync: {method: sync}
      async: {method: async}
      ssp: {method: ssp}
      lrs: {method: lrs}
      auto: {method: auto}
      adaptive_tau: {method: adaptive_tau, method.budget_seconds: 300}
      gosgd: {method: gosgd}
      edgegossip: {method: edgegossip}

paper:
  curves: {<<: *curves, seeds: 3}

toy:
  settings: {model: svm, step_ms: 9000, epochs: 2, batch_size: 512}
  curves: {<<: *curves, grid: {stragglers: [4]}}
