# Spoken digits, one speaker a node. data.path is a folder or an archive of DIGIT_SPEAKER_N.wav.
data.loader: spoken_digits:load
model: mlp
method: auto
workers: 6
epochs: 40
batch_size: 32
