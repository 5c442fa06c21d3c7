# MobileNet-v2 for 32×32 images. It needs PyTorch.
name: mobilenet_v2
module: eddl.nn.zoo:mobilenet_v2
