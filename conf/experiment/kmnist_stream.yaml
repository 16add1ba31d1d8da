# @package _global_
defaults:
  - fashion_stream
  - override /data: kmnist
