# Three blocks with batch norm, for 32×32 colour images.
defaults:
  - cnn

channels: [16, 32, 64]
hidden: [128]
batch_norm: true
