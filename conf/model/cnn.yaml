# Two convolutions.
_target_: retain.models.cnn.small_cnn
channels: [16, 32] # of each convolution
hidden: [64]
batch_norm: false # after each convolution
