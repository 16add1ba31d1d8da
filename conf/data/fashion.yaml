_target_: retain.data.images.images
name: fashion-mnist
pixels: [0.0, 1.0]
