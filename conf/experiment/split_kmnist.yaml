# @package _global_
# The split protocol on KMNIST.
defaults:
  - split_mnist
  - override /data: kmnist
