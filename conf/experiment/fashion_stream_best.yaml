# @package _global_
# Our best recipe for the second paper's stream: the same initial network, one pass, one real
# sample a step, no stored examples. Tuned on the stream's last 10,000 rows, held out.
defaults:
  - fashion_stream
  - override /strategy: whitened

scenario:
  average: 0.9995
optimizer:
  lr: 0.0002
