# AlexNet for 32×32 images. It needs PyTorch.
name: alexnet
module: eddl.nn.zoo:alexnet
