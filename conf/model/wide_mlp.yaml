# The split protocol's network.
defaults:
  - mlp

hidden: [400, 400]
