# @package _global_
# Not the paper's protocol: the same stream, at a smaller size, from KMNIST's test images alone.
defaults:
  - fashion_stream
  - override /data: kmnist_test_split

scenario:
  initial_rows: 3000
