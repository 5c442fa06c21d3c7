# Figure 13: dynamic dispatch against a static partition, with stragglers among 8 workers
# Assumed: the numbers of stragglers, the bandwidths, and a Raspberry Pi 3's slowdown (as in rpi3).
labels: [stragglers, slowdown]
settings: {device: odroid_xu4, net.duplex: half, method: async, workers: 8, epochs: 30, slowdown: 3}

quick:
  time:
    settings: {cluster: testbed, stop_after_jobs: 3, net.mbps: 1000}
    grid: {dispatch: [static, dynamic], stragglers: [0, 1, 2, 4]}

paper:
  time:
    settings: {cluster: sim, cluster.timing_only: true}
    grid: {net.mbps: [100, 1000], dispatch: [static, dynamic], stragglers: [0, 1, 2, 3, 4]}

whole:  # devices and links are 4 times as fast as those that they stand for
  whole:
    settings: {cluster: testbed, cluster.time_scale: 0.25}
    grid: {net.mbps: [1000], dispatch: [static, dynamic], stragglers: [2]}

toy:
  settings: {model: svm, step_ms: 20, epochs: 3, net.mbps: 1000, workers: 2}
  time:
    settings: {cluster: testbed, stop_after_jobs: 3}
    grid: {dispatch: [static], stragglers: [1]}
  curve:
    stays_simulated: true
    settings: {cluster.timing_only: true}
    grid: {dispatch: [static, dynamic], stragglers: [0, 1]}
