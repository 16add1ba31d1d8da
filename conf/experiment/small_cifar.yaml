# @package _global_
# CIFAR-100's first ten classes, two at a time, for a CNN that one core trains in half a minute.
defaults:
  - override /data: cifar100
  - override /scenario: tasks
  - override /model: colour_cnn
  - override /scheduler: cosine
  - override /augment: crop_flip

data:
  classes: 10
scenario:
  batch_size: 32
  epochs: 8
eval:
  every: null
