# Fashion-MNIST.
_target_: retain.data.images.images
name: fashion-mnist
pixels: [0.0, 1.0] # the values of black and of white
