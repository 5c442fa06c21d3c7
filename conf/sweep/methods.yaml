# Every method on the same devices and links: accuracy against time
# Eight emulated ODROIDs at 100 Mbps, all equal or with half of them 5 times slower.
# Each baseline is tried at rates up to the last at which it does not diverge: the next, 0.3 or 1,
# does. `auto` has its defaults.
labels: [stragglers, slowdown]
settings: {device: odroid_xu4, net.mbps: 100, net.duplex: half, workers: 8, slowdown: 5, epochs: 15}

quick:
  curves: &curves
    procedure: timeline
    stays_simulated: true
    grid: {stragglers: [0, 4]}
    cases:
      sync: {method: sync, grid: &rates {lr: [0.01, 0.03, 0.1]}}
      async: {method: async, grid: &higher {lr: [0.01, 0.03, 0.1, 0.3]}}
      ssp: {method: ssp, grid: *higher}
      lrs: {method: lrs, grid: *higher}
      auto: {method: auto}
      adaptive_tau: {method: adaptive_tau, method.budget_seconds: 300, grid: {lr: [0.03, 0.1, 0.3]}}
      gosgd: {method: gosgd, grid: *rates}
      edgegossip: {method: edgegossip, grid: *rates}

paper:
  curves: {<<: *curves, seeds: 3}

toy:
  settings: {model: svm, step_ms: 9000, epochs: 2, batch_size: 512}
  curves: {<<: *curves, grid: {stragglers: [4]}, cases: {sync: {method: sync, grid: {lr: [0.01, 0.1]}},
           auto: {method: auto}, gosgd: {method: gosgd}}}
