# @package _global_
# Section 4.2 of the first paper.
defaults:
  - override /data: ionosphere

model:
  hidden: [3]
  activation: tanh
  output_activation: sigmoid
objective:
  single_output: true
scenario:
  batch_size: null
  steps: 500
optimizer:
  lr: 0.01
