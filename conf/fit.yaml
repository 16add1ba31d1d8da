# The settings of `retain fit`.
defaults:
  - own_data
  - model: mlp
  - _self_

model:
  hidden: null # [128, 128], or [512] above a pretrained encoder
