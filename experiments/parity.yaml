# method=auto against one process, after 10 epochs. docs/race.md has the commands.
settings: {epochs: 10, score_every_epochs: 10, step_ms: 250}

quick:
  auto:
    stays_simulated: true
    settings: {method: auto, net.mbps: 100, net.duplex: half}
    grid: {workers: [16, 4]}
    seeds: 5
  alone:
    stays_simulated: true
    settings: {workers: 0}
    cases:
      defaults: {}
      adam: {method: auto}  # with auto's inner optimiser and averaging
    seeds: 3
