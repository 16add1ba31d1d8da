# @package _global_
# Section 4.2 of the first paper.
defaults:
  - override /data: ionosphere
  - override /model: tiny_mlp

objective:
  single_output: true
scenario:
  batch_size: null
  steps: 500
optimizer:
  lr: 0.01
