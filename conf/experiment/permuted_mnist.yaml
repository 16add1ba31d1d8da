# @package _global_
# Ten permutations of MNIST's pixels, domain-incremental.
defaults:
  - split_mnist

scenario:
  by: permutation
  tasks: 10
