# Figure 14: training time and accuracy by batch size, under async at 100 Mbps
# Assumed: the cluster sizes, and the batch sizes besides 64 and 128.
settings: {device: odroid_xu4, net.duplex: half, net.mbps: 100, method: async, epochs: 30}

quick:
  time:
    settings: {cluster: testbed, stop_after_jobs: 3}
    grid: {workers: [1, 4, 8], batch_size: [64, 128, 256, 512]}
  accuracy:
    stays_simulated: true
    grid: ${..time.grid}

paper:
  time:
    settings: {cluster: sim, cluster.timing_only: true}
    grid: {workers: [1, 4, 8, 16], batch_size: [64, 128, 256, 512]}
  accuracy:
    stays_simulated: true
    grid: ${..time.grid}
    seeds: 3

whole:  # devices and links are 4 times as fast as those that they stand for
  whole:
    settings: {cluster: testbed, cluster.time_scale: 0.25}
    grid: {workers: [8], batch_size: [128, 256, 512]}

toy:
  settings: {model: svm, step_ms: 20, epochs: 3}
  time:
    settings: {cluster: testbed, stop_after_jobs: 3, workers: 2}
  accuracy:
    stays_simulated: true
    grid: {workers: [1, 2], batch_size: [128, 256]}
