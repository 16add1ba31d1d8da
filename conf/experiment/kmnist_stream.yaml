# @package _global_
# The second paper's stream, on KMNIST.
defaults:
  - fashion_stream
  - override /data: kmnist
