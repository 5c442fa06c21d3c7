# Section 3 again, over the two properties of the synthetic apps that decide its results
# The sweep `motivation` has 3% of disguised malware, and families that share no template.
settings: {cluster: sim, workers: 1, epochs: 30, score_every_epochs: 5}

paper:
  models: &models
    procedure: motivation
    stays_simulated: true
    grid: {data.disguised: [0, 0.03, 0.1], data.distinctness: [1, 0.9, 0.6]}
    cases:  # the longest runs first
      global1: {data.community: global1}
      global2: {data.community: global2}
      L1: {data.community: L1}
      SL1: {data.community: SL1}

quick:
  models: {<<: *models, grid: {data.disguised: [0], data.distinctness: [1, 0.6]}}

toy:
  settings: {model: svm, epochs: 1, batch_size: 512}
  models:
    <<: *models
    grid: {data.disguised: [0], data.distinctness: [1, 0.6]}
    cases: {global1: {data.community: global1}, L1: {data.community: L1}}
