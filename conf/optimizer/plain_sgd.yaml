# SGD with neither momentum nor weight decay, as in most papers on federated learning
name: sgd
default_lr: 0.1
momentum: 0.0
weight_decay: 0.0
