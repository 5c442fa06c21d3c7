# A dense ReLU network with the widths in model.hidden
name: mlp
hidden: [256, 128]
first_weights: he  # or pytorch
