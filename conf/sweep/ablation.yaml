# What each part of method=auto gives: the time to the target accuracy without it
# Eight emulated Pi 4s on Wi-Fi, with every cost charged. Not in the paper.
settings:
  method: auto
  workers: 8
  device: rpi4
  net: wifi
  target_accuracy: 0.96
  epochs: 90

quick:
  parts: &parts
    stays_simulated: true
    cases:
      auto: {}
      no whitening: {optimizer: adam, method.scale_lr: true}
      no codec: {method.codec: none}
      top-k: {method.codec: topk}
      no local steps: {method.local_steps: 1}
      fixed local steps: {method.local_steps: 2}
      no overlap: {method.overlap: false}
      no boost: {method.outer_boost: 1}
      no outer momentum: {method.outer_momentum: 0}
      no decay: {method.decay_with_loss: false}
      no averaging: {method.averaging: 0}

paper:
  parts: {<<: *parts, seeds: 3}

toy:
  settings: {model: svm, workers: 2, target_accuracy: 0.5, epochs: 3}
  parts: *parts
