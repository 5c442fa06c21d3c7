# SGD with momentum and weight decay. The paper gives no values: these are its first author's prototype's.
name: sgd
default_lr: 0.01
momentum: 0.9
weight_decay: ${model.default_weight_decay}
