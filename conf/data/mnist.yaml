# MNIST handwritten digits: downloaded once, or read from data.path
name: mnist
