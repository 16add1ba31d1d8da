# MNIST.
_target_: retain.data.images.images
name: mnist
pixels: [0.0, 1.0]
