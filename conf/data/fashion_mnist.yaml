# Fashion-MNIST clothes: downloaded once, or read from data.path
name: fashion_mnist
