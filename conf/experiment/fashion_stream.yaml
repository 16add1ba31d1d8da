# @package _global_
# Section 4.4 of the second paper.
defaults:
  - override /data: fashion
  - override /scenario: stream
  - override /model: sigmoid_mlp
  - override /optimizer: sgd

data:
  pixels: [0.01, 1.0]
objective:
  loss: squared_error
  low: 0.01
  high: 0.99
scenario:
  initial_rows: 10000
  initial_lr: 0.01 # so that optimizer.lr changes the stream alone
eval:
  every: 10
