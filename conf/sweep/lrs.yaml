# Figure 12: leader role splitting against a flat cluster, and the topology that EDDL plans
settings: {device: odroid_xu4, net.duplex: half, net.mbps: 100, epochs: 30}

paper:
  time:
    settings: {cluster: sim, cluster.timing_only: true}
    cases: &cases
      <<: &of_the_paper
        flat: {method: async, grid: {workers: [4, 8, 12, 16]}}
        1-2-4: {method: lrs, topology: 1-2-4, workers: 4}
        1-2-8: {method: lrs, topology: 1-2-8, workers: 8}
        1-3-12: {method: lrs, topology: 1-3-12, workers: 12}
        1-4-16: {method: lrs, topology: 1-4-16, workers: 16}
      auto: {method: lrs, topology: auto, grid: {workers: [4, 8, 12, 16]}}
  accuracy: {stays_simulated: true, cases: *cases, seeds: 3}

quick:
  time:
    settings: {cluster: testbed, stop_after_jobs: 3}
    cases: *cases
  accuracy: {stays_simulated: true, cases: *cases}

whole:  # devices and links are 4 times as fast as those that they stand for
  whole:
    settings: {cluster: testbed, cluster.time_scale: 0.25}
    cases: *of_the_paper

toy:
  settings: {model: svm, step_ms: 20, epochs: 3}
  time:
    settings: {cluster: testbed, stop_after_jobs: 3}
    cases:
      1-2-4: {method: lrs, topology: 1-2-4, workers: 4}
  accuracy:
    stays_simulated: true
    settings: {workers: 4}
    cases:
      flat: {method: async}
      1-2-4: {method: lrs, topology: 1-2-4}
      auto: {method: lrs, topology: auto}
