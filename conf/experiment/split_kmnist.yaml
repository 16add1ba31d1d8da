# @package _global_
defaults:
  - split_mnist
  - override /data: kmnist
