# The EDDL paper's dense network for Android permissions
name: pernet
hidden: [512, 512, 256, 256, 128]
