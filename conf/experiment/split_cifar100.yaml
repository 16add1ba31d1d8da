# @package _global_
# CIFAR-100 in 10 tasks of 10 classes, on a frozen ViT-B/16 that was trained on ImageNet-21k.
defaults:
  - override /data: cifar100
  - override /scenario: tasks
  - override /model: vit

scenario:
  tasks: 10
  steps: 500
  anneal: true

eval:
  every: null
