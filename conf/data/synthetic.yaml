# Synthetic app permissions in the paper's shape: 427 features, 71 classes, 6,656 entries
name: synthetic
