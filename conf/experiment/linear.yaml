# @package _global_
# Section 4.1 of the first paper: least squares on targets of ±1.
defaults:
  - override /data: gaussians
  - override /model: linear_no_bias
  - override /optimizer: sgd

objective:
  single_output: true
  low: -1.0
scenario:
  batch_size: null
  steps: 200
optimizer:
  lr: 0.1
