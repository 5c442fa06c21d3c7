# SGD with momentum and weight decay, as in the paper
name: sgd
default_lr: 0.01
momentum: 0.9
weight_decay: ${model.default_weight_decay}
