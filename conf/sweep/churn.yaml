# Section 4.4: accuracy and throughput while devices come and go. The paper has no figure for it.
settings:
  model: mlp
  model.hidden: [128, 64]
  workers: 6
  step_ms: 100
  net.mbps: 100
  epochs: 36
  score_every_epochs: 0.5

quick:
  timeline:
    procedure: timeline
    settings: {cluster: testbed}
    grid: {method: [sync, auto]}
    cases: &cases
      calm: {}
      churn:
        faults:
          - {kind: kill, rank: 2, at: 4}
          - {kind: cut, rank: 3, at: 9, seconds: 6}
          - {kind: kill, rank: 0, at: 21}
          - {kind: host_loss, rank: 5, at: 30}
          - {kind: join, at: 39}

paper:
  timeline:
    procedure: timeline
    settings: {cluster: sim}
    grid: {method: [sync, async, lrs, auto]}
    cases: *cases

toy:
  settings: {model.hidden: [8], workers: 2, step_ms: 20, epochs: 3}
  timeline:
    procedure: timeline
    settings: {cluster: testbed}
    cases:
      churn: {faults: [{kind: kill, rank: 2, at: 0.5}]}
