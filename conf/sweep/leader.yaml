# Section 4.4: moving the leader to a better device, against leaving it. The paper has no figure for it.
# Assumed: all of the setting. A worker that becomes the leader stops training.
settings: {device: odroid_xu4, net.duplex: half, net.mbps: 100, method: async, workers: 8, epochs: 10}

quick:
  time: &time
    stays_simulated: true
    grid: {leader: [null, auto]}
    cases: &cases
      equal links: {}
      slow link: &slow {net.mbps: [20, 100, 100, 100, 100, 100, 100, 100, 100]}
      link drops: {net.changes: [{at: 80, mbps: 20, rank: 0}]}
      busy leader: {net.mbps: 1000, device.load: [{at: 20, share: 0.6, rank: 0}]}
  timeline: &timeline {<<: *time, procedure: timeline}

paper:
  time: {<<: *time, grid: {leader: [null, auto], method: [sync, async]}}
  timeline: *timeline

toy:
  settings: {model: svm, step_ms: 100, epochs: 2}
  time: {<<: *time, cases: {slow link: *slow}}
  timeline: {<<: *timeline, cases: {slow link: *slow}}
