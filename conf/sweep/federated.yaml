# Every federated method and `auto`, on rows that stay on 16 nodes, at 10 Mbps
# The baselines get 30 epochs and are tuned on seed 0. `auto` has its defaults, and so 10 epochs.
settings: {model: mlp, model.hidden: [200, 200], workers: 16, step_ms: 100, net.mbps: 10,
           epochs: 30, batch_size: 64}

quick:  # at the settings that `paper` found best for MNIST under Dirichlet
  iid: &quick
    procedure: federated
    stays_simulated: true
    settings: {data: mnist, data.partition: uniform}
    cases:
      auto: &auto {method: auto, epochs: 10, batch_size: 128, score_every_epochs: 0.25}
      fedavg: &mnist_fedavg {method: fedavg, lr: 0.06, optimizer.momentum: 0.9}
      fedprox: {method: fedprox, lr: 0.15}
      scaffold: {method: scaffold, lr: 0.1}
      fedadam: &mnist_fedadam {method: fedadam, lr: 0.2, method.outer_options.lr: 0.02}
      fedbuff: {method: fedbuff, lr: 0.2}
      diloco: &mnist_diloco {method: diloco, lr: 0.001}
  dirichlet: {<<: *quick, settings: {data: mnist, data.partition: dirichlet, data.alpha: 0.3}}

paper:
  fashion_dirichlet: &tuning
    procedure: federated
    procedure_options: {scores: 15}
    stays_simulated: true
    settings: {data: fashion_mnist, data.partition: dirichlet, data.alpha: 0.3}
    cases: &grids
      fedavg: {method: fedavg, grid: {lr: [0.05, 0.15, 0.3]}}
      fedavg_momentum: {method: fedavg, grid: {lr: [0.03], optimizer.momentum: [0.9]}}
      fedprox: {method: fedprox, grid: {lr: [0.15], method.local_rule_options.mu: [0.01, 0.1]}}
      scaffold: {method: scaffold, grid: {lr: [0.02, 0.05]}}  # 0.15 diverges
      fedadam: {method: fedadam, grid: {lr: [0.03, 0.1], method.outer_options.lr: [0.01, 0.02]}}
      fedadam_longer: {method: fedadam, grid: {lr: [0.1], method.outer_options.lr: [0.04, 0.08]}}
      fedadam_averaged: {method: fedadam, grid: {lr: [0.1], method.averaging: [0.1]}}
      fedbuff: {method: fedbuff, grid: {lr: [0.03, 0.1, 0.2]}}
      diloco: {method: diloco, grid: {lr: [0.0003, 0.001], method.outer_momentum: [0.6, 0.9]}}
      diloco_averaged: {method: diloco, grid: {lr: [0.0005], method.averaging: [0.1]}}
  fashion_shards: {<<: *tuning, settings: {data: fashion_mnist, data.partition: shards}}
  fashion_iid: {<<: *tuning, settings: {data: fashion_mnist, data.partition: uniform}}
  mnist_dirichlet: &mnist_tuning
    <<: *tuning
    settings: {data: mnist, data.partition: dirichlet, data.alpha: 0.3}
    cases:
      <<: *grids  # MNIST bears higher rates
      fedavg_momentum: {method: fedavg, grid: {lr: [0.03, 0.06], optimizer.momentum: [0.9]}}
      scaffold: {method: scaffold, grid: {lr: [0.02, 0.05, 0.1]}}
      fedadam_longer: {method: fedadam, grid: {lr: [0.1], method.outer_options.lr: [0.04]}}
      fedadam_faster: {method: fedadam, grid: {lr: [0.2], method.outer_options.lr: [0.02]}}
      diloco_faster: {method: diloco, grid: {lr: [0.002]}}
  mnist_shards: {<<: *mnist_tuning, settings: {data: mnist, data.partition: shards}}

  # `auto`, and then FedAvg and the best baseline at their best, on seeds that tuned nothing
  # (Seed 0 is for the figure. MNIST's seeds 1 to 3 helped to choose a constant of `auto`.)
  fashion_auto: &auto_alone
    procedure: federated
    stays_simulated: true
    settings: {<<: *auto, data: fashion_mnist}
    grid: {seed: [0, 1, 2, 3]}
    cases:
      dirichlet: &dirichlet {data.partition: dirichlet, data.alpha: 0.3}
      shards: &shards {data.partition: shards}
      iid: {data.partition: uniform, seed: 0}
  mnist_auto:
    <<: *auto_alone
    settings: {<<: *auto, data: mnist}
    grid: {seed: [0, 4, 5, 6]}
    cases: {dirichlet: *dirichlet, shards: *shards}
  fashion_fresh: &fresh
    procedure: federated
    stays_simulated: true
    settings: {data: fashion_mnist}
    grid: {seed: [1, 2, 3]}
    cases:
      pooled: *auto
      dirichlet_fedavg: {<<: *dirichlet, method: fedavg, lr: 0.03, optimizer.momentum: 0.9}
      dirichlet_best: {<<: *dirichlet, method: fedadam, lr: 0.1, method.outer_options.lr: 0.04}
      shards_fedavg: {<<: *shards, method: fedavg, lr: 0.15}
      shards_best: {<<: *shards, method: fedadam, lr: 0.1, method.outer_options.lr: 0.04}
  mnist_fresh:
    <<: *fresh
    settings: {data: mnist}
    grid: {seed: [4, 5, 6]}
    cases:
      pooled: *auto
      dirichlet_fedavg: {<<: [*dirichlet, *mnist_fedavg]}
      dirichlet_best: {<<: [*dirichlet, *mnist_diloco]}
      shards_fedavg: {<<: [*shards, *mnist_fedavg]}
      shards_best: {<<: [*shards, *mnist_fedadam]}

toy:
  settings: {model.hidden: [8], workers: 4, epochs: 2}
  dirichlet:
    <<: *quick
    settings: {data: synthetic, data.partition: dirichlet}
    cases:
      auto: {method: auto}
      fedavg: {method: fedavg, grid: {lr: [0.001, 0.1]}}
      fedbuff: {method: fedbuff}
