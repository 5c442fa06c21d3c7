# Figure 1 and Tables 1-3: a community's local models against a global one
# Assumed: one worker, and section 6's 30 epochs for every model. A seed also redraws the data.
settings:
  cluster: sim
  workers: 1
  epochs: 30
  score_every_epochs: 5
  data.seed: \${seed}

quick:
  models: &models
    procedure: motivation
    stays_simulated: true
    cases:  # the longest runs first
      global1: {data.community: global1}
      global2: {data.community: global2}
      L1: {data.community: L1}
      L2: {data.community: L2}
      L3: {data.community: L3}
      L4: {data.community: L4}
      L5: {data.community: L5}
      L6: {data.community: L6}
      SL1: {data.community: SL1}
      SL2: {data.community: SL2}

paper:
  models: {<<: *models, seeds: 3}

toy:
  settings: {model: svm, epochs: 1, batch_size: 512}
  models: *models
