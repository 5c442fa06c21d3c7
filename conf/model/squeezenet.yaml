# SqueezeNet for 32×32 images. It needs PyTorch.
name: squeezenet
module: eddl.nn.zoo:squeezenet
