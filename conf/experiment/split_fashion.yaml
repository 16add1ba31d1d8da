# @package _global_
# The split protocol on Fashion-MNIST.
defaults:
  - split_mnist
  - override /data: fashion
