# EdgeGossip against GoSGD and against dropping entries at random: LeNet-5 on MNIST, half the peers slow
# The paper's platforms are servers. Assumed here: 100 ms for 128 samples on a fast peer, and 100 Mbps.
# experiments/published.yaml has the overrides for Fashion-MNIST, and for AlexNet on CIFAR-10.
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
    procedure_options: {curve: true}
    stays_simulated: true
    settings: &paced {step_ms: 100, net.mbps: 100, stragglers: 2, slowdown: 5, score_every_epochs: 0.5}
    cases: &four
      <<: &three
        GoSGD: {method: gosgd}
        EdgeGossip: {}
        random: {method.selection: random}
      top: {method.sampling: top, method.by_class: false}  # the paper's rule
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
  headline:
    <<: *headline
    cases:
      <<: *four
      top by class: {method.sampling: top}
  load:  # equal peers, of which two lose a changing share of their time to other programs
    <<: *headline
    settings:
      <<: *paced
      stragglers: 0
      slowdown: 1
      device.load:
        - {rank: 3, at: 0, share: 0.75}
        - {rank: 3, at: 50, share: 0}
        - {rank: 3, at: 100, share: 0.5}
        - {rank: 3, at: 150, share: 0.8}
        - {rank: 3, at: 250, share: 0}
        - {rank: 4, at: 25, share: 0.5}
        - {rank: 4, at: 75, share: 0.8}
        - {rank: 4, at: 125, share: 0}
        - {rank: 4, at: 200, share: 0.75}
        - {rank: 4, at: 300, share: 0.5}
    cases: *three
  imbalance:
    <<: *headline
    settings: {<<: *paced, slowdown: 3, score_every_epochs: 1}
    cases: *three
  eight:
    <<: *headline
    settings: {<<: *paced, workers: 8, stragglers: 4, score_every_epochs: 1}
    cases: *three
  sixteen:
    <<: *headline
    settings: {<<: *paced, workers: 16, stragglers: 8, score_every_epochs: 1}
    cases: *three
  variants:
    <<: *headline
    procedure_options: {}
    settings: {<<: *paced, score_every_epochs: 2}
    cases:
      ratio: {grid: {method.aggregation_ratio: [20]}}
      pipeline: {grid: {method.pipeline: [isvd_lsh, hash_kmeans]}}

toy:
  settings: {model: svm, data: synthetic, epochs: 2, mark: 0.3}
  headline: *headline
  points: {<<: *points, grid: {}}
  predictor: {<<: *predictor, settings: {cluster: local, phases: 3}}
