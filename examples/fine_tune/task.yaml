# A new head on a pretrained ResNet-18. data.path has a folder of images for each class.
data: file
data.flip: true
model: torch
model.module: fine_tune:pretrained
optimizer: adamw
optimizer.schedule: cosine
optimizer.default_lr: 0.01
epochs: 3
batch_size: 32
