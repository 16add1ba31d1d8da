# What fit.yaml and update.yaml share. Each null is chosen from the data.
defaults:
  - optimizer: adam
  - sampler: auto
  - hardware: auto
  - _self_

seed: 0 # of the training, and not of a private sketch's noise
sketch_epsilon: 5 # the default of sampler.epsilon, and what holds under samplers without one
engine: auto # the fastest that applies; or autograd (plain PyTorch), mlp, fused
holdout: 0.2 # the share of rows that score a trial run; 0 skips it, and gives the same model

training:
  steps: null # optimiser steps; a number makes one run of that length
  batch_size: null # new rows a step

optimizer:
  lr: null # the first learning rate, which falls to zero along a cosine
  weight_decay: null # L2 decay; in a table's update it pulls towards the old weights
