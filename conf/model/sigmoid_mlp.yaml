# The second paper's network.
defaults:
  - mlp

hidden: [256, 128, 100]
activation: sigmoid
output_activation: sigmoid
bias: false
error_rule: raw
init_range: 0.5
