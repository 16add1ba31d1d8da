# @package _global_
# Turned by 0, 36, 72, 108 and 144 degrees.
defaults:
  - split_mnist

scenario:
  by: rotation
