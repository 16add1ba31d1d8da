# @package _global_
# Section 4.3 of the second paper: one task. Set scenario.batch_size to null, 32 or 1.
defaults:
  - override /data: fashion
  - override /model: sigmoid_mlp
  - override /optimizer: sgd
  - override /strategy: finetune

data:
  pixels: [0.01, 1.0]
objective:
  loss: squared_error
  low: 0.01
  high: 0.99
scenario:
  tasks: 1
  batch_size: 32
  epochs: 500
eval:
  every_initial: 600000 # ten epochs
