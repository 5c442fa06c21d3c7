# EdgeGossip against GoSGD and against dropping entries at random: LeNet-5 on MNIST, half the peers slow
# The paper's platforms are servers. Assumed here: 100 ms for 128 samples on a fast peer, and 100 Mbps.
labels: [stragglers, slowdown, mark, phases]
settings:
  model: lenet
  data: mnist
  batch_size: 64
  epochs: 10
  workers: 4
  mark: 0.98
  method: edgegossip

quick:
  headline: &headline
    procedure: gossip
    stays_simulated: true
    settings: &paced {step_ms: 100, net.mbps: 100, stragglers: 2, slowdown: 5, score_every_epochs: 0.5}
    cases:
      GoSGD: {method: gosgd}
      EdgeGossip: {}
      random: {method.selection: random}
  points: &points
    procedure: points
    settings: {cluster: local}
    grid:
      method.pipeline: [svd_kmeans, isvd_lsh, hash_kmeans]
      method.aggregation_ratio: [5, 10, 20]
  predictor: &predictor
    procedure: predictor
    settings: {cluster: local, phases: 36}

paper:
  headline: {<<: *headline, seeds: 3}
  imbalance:
    <<: *headline
    settings: {<<: *paced, slowdown: 3}
  eight:
    <<: *headline
    settings: {<<: *paced, workers: 8, stragglers: 4}
  sixteen:
    <<: *headline
    settings: {<<: *paced, workers: 16, stragglers: 8}
  variants:
    <<: *headline
    cases:
      ratio: {grid: {method.aggregation_ratio: [5, 20]}}
      across classes: {method.by_class: false}
      pipeline: {grid: {method.pipeline: [isvd_lsh, hash_kmeans]}}

toy:
  settings: {model: svm, data: synthetic, epochs: 2, mark: 0.3}
  headline: *headline
  points: {<<: *points, grid: {}}
  predictor: {<<: *predictor, settings: {cluster: local, phases: 3}}
