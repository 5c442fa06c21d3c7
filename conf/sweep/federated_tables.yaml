# Two published tables of federated learning: McMahan et al.'s 2NN, and NIID-Bench's Fashion-MNIST
# They count rounds and accuracy, so the devices and links do not matter.
# The first weights are PyTorch's, as in Flower's rerun of NIID-Bench.
settings: {step_ms: 100, model.first_weights: pytorch}

quick:
  mcmahan: &mcmahan
    procedure: federated
    stays_simulated: true
    settings: &two_nn
      {method: fedavg, data: mnist, model: mlp, model.hidden: [200, 200], workers: 100,
       batch_size: 10, target_accuracy: 0.97}
    grid: {lr: [0.1]}
    cases:  # each may take 1.5 times the paper's rounds
      iid_tenth: &iid_tenth {data.partition: uniform, method.fraction: 0.1, rounds: 131}
      shards_tenth: &shards_tenth {data.partition: shards, method.fraction: 0.1, rounds: 996}

paper:
  mcmahan:
    <<: *mcmahan
    grid: {lr: [0.05, 0.1, 0.2]}
    cases:
      iid_tenth: *iid_tenth
      shards_tenth: *shards_tenth
      iid_all: {data.partition: uniform, rounds: 105, grid: {lr: [0.1, 0.2]}}
      shards_all: {data.partition: shards, rounds: 570, grid: {lr: [0.1]}}
  niid_bench: &niid_bench
    procedure: federated
    stays_simulated: true
    settings:
      {data: fashion_mnist, data.partition: dirichlet, data.alpha: 0.5, model: lenet,
       model.padding: false, workers: 10, rounds: 50, method.local_epochs: 10, batch_size: 64,
       lr: 0.01, optimizer.momentum: 0.9, optimizer.weight_decay: 1.0e-5}
    grid: {method: [fedavg, scaffold, fedprox]}

toy:
  mcmahan:
    <<: *mcmahan
    settings: {<<: *two_nn, data: synthetic, model.hidden: [8], workers: 10, batch_size: 100}
    cases:
      iid_tenth: {<<: *iid_tenth, rounds: 3}
      shards_tenth: {<<: *shards_tenth, rounds: 3}
  niid_bench:
    <<: *niid_bench
    settings: {model: mlp, model.hidden: [8], workers: 2, rounds: 2, data.partition: dirichlet}
