# What each part of method=auto gives: the time to the target accuracy without it
# Eight emulated boards on 10 Mbps links, where every part has work to do. Not in the paper.
settings:
  method: auto
  workers: 8
  step_ms: 250
  net.mbps: 10
  net.duplex: half
  target_accuracy: 0.96
  epochs: 90

quick:
  parts: &parts
    stays_simulated: true
    cases:
      auto: {}
      no codec: {method.codec: none}
      int8: {method.codec: int8}
      top-k: {method.codec: topk}
      no local steps: {method.local_steps: 1}
      no overlap: {method.overlap: false}
      no boost: {method.outer_boost: 1}
      no outer step: {method.outer_boost: 1, method.outer_momentum: 0}
      no averaging: {method.averaging: 0}
      no lr scaling: {method.scale_lr: false}

paper:
  parts: {<<: *parts, seeds: 3}

toy:
  settings: {model: svm, workers: 2, target_accuracy: 0.5, epochs: 3}
  parts: *parts
