# @package _global_
# Section 4.4 of the second paper.
defaults:
  - override /data: fashion
  - override /scenario: stream
  - override /optimizer: sgd

data:
  pixels: [0.01, 1.0]
model:
  hidden: [256, 128, 100]
  activation: sigmoid
  output_activation: sigmoid
  bias: false
  error_rule: raw
  init_range: 0.5
objective:
  loss: squared_error
  low: 0.01
  high: 0.99
scenario:
  initial_rows: 10000
  initial_lr: 0.01 # so that optimizer.lr changes the stream alone
eval:
  every: 10
