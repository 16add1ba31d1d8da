# @package _global_
defaults:
  - split_mnist

scenario:
  by: permutation
  tasks: 10
