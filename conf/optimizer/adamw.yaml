# Adam, with weight decay taken from the weights directly
name: adamw
default_lr: 0.001
beta1: 0.9
beta2: 0.999
epsilon: 1.0e-8
weight_decay: ${model.default_weight_decay}
