# The settings of `retain fit`.
defaults:
  - own_data
  - model: mlp
  - _self_

model:
  hidden: [128, 128]
