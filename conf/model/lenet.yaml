# LeNet-5, a convolutional network for small images
name: lenet
hidden: [120, 84]
padding: true  # of images under 32 pixels
