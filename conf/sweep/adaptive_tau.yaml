# Adaptive aggregation: the even/odd SVM on MNIST with 5 nodes, in four cases of data distribution
# A step takes 13 ms and an aggregation about 0.13 s, as its authors measured on their five devices.
settings:
  method: adaptive_tau
  model: svm
  model.bias: false  # as in the paper
  data: mnist
  data.even_odd: true
  data.on_leader: true
  workers: 4
  batch_size: 100
  step_ms: 16.66
  device.jitter: 0.53
  net.delay_ms: 50
  score_every_epochs: 1000

quick:
  cases: &cases
    procedure: adaptive
    stays_simulated: true
    grid:
      data.partition: &partitions [uniform, by_class, full, mixed]
      method.tau: [null, 1, 3, 10, 30, 100]
  delay: &delay
    procedure: adaptive
    stays_simulated: true
    grid: {data.partition: [uniform, by_class], net.delay_ms: [5, 50, 250]}

paper:
  cases:
    <<: *cases
    seeds: 5
    grid:
      data.partition: *partitions
      method.tau: [null, 1, 2, 3, 5, 7, 10, 20, 30, 50, 70, 100]
  delay: {<<: *delay, seeds: 2}

toy:
  settings: {data: synthetic, data.even_odd: false, workers: 1, method.budget_seconds: 1}
  cases: {<<: *cases, grid: {data.partition: [uniform], method.tau: [null, 2]}}
  delay:
    procedure: adaptive
    settings: {cluster: testbed}
    grid: {data.partition: [uniform], net.delay_ms: [5]}
