# CIFAR-10 colour photos: downloaded once, or read from data.path
name: cifar10
