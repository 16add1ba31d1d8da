_target_: retain.models.cnn.small_cnn
channels: [16, 32]
hidden: [64]
batch_norm: false
