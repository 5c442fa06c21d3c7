# A small transformer that predicts the next character. data.path is a text file, gzipped or not.
data.loader: characters:load
model: torch
model.module: characters:Transformer
model.metrics: characters:bits_per_character
method: auto
optimizer: adamw
optimizer.schedule: cosine
optimizer.default_lr: 0.002
epochs: 6
batch_size: 4
