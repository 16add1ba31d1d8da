# What fit.yaml and update.yaml share. Each null is chosen from the number of rows.
defaults:
  - optimizer: adam
  - sampler: auto
  - hardware: auto
  - _self_

seed: 0
sketch_epsilon: 5 # the default of sampler.epsilon, and what holds under samplers without one
engine: auto # autograd (plain PyTorch), mlp, fused
holdout: 0.2 # the share of rows that score a trial run; 0 skips it, and gives the same model

training:
  steps: null
  batch_size: null

optimizer:
  lr: null
  weight_decay: null
