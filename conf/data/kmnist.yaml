# Kuzushiji-MNIST.
_target_: retain.data.images.images
name: kmnist
pixels: [0.0, 1.0]
