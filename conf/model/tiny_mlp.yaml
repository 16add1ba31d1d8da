# The first paper's network for Ionosphere.
defaults:
  - mlp

hidden: [3]
activation: tanh
output_activation: sigmoid
