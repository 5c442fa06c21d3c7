# Figure 6: a batch's compute and sync time, by cluster size, method and bandwidth
# The sizes include those on Figure 7's axis. Fitted to the paper: the pace, and half duplex.
settings: {device: odroid_xu4, net.duplex: half, epochs: 30}

quick:
  time:
    settings: {cluster: testbed, stop_after_jobs: 3}
    grid: {workers: [1, 2, 4, 6, 8, 16]}
    cases:
      sync: {method: sync, grid: {net.mbps: [100, 1000]}}
      async: {method: async, net.mbps: 100}
      async-fast: {method: async, net.mbps: 1000, grid: {stop_after_jobs: [12]}}  # slow to settle

paper:
  time:
    settings: {cluster: sim, cluster.timing_only: true}
    grid:
      net.mbps: [100, 1000]
      method: [sync, async]
      workers: [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16]

whole:  # devices and links are 4 times as fast as those that they stand for
  whole:
    settings: {cluster: testbed, cluster.time_scale: 0.25}
    cases:
      sync: {method: sync, net.mbps: 100, grid: {workers: [4, 16]}}
      sync-fast: {method: sync, net.mbps: 1000, workers: 8}
      async: {method: async, net.mbps: 100, grid: {workers: [4, 8, 12, 16]}}  # as in lrs
      async-fast: {method: async, net.mbps: 1000, workers: 8}

toy:
  settings: {model: svm, step_ms: 20, epochs: 3, net.mbps: 100}
  time:
    settings: {cluster: testbed, stop_after_jobs: 3, workers: 2}
    grid: {method: [sync, async]}
  curve:
    stays_simulated: true
    settings: {cluster.timing_only: true}
    grid: {net.mbps: [100, 1000], method: [sync, async], workers: [1, 2, 4]}
