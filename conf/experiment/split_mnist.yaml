# @package _global_
# The split protocol of van de Ven, Tuytelaars and Tolias (2022).
defaults:
  - override /data: mnist
  - override /scenario: tasks
  - override /model: wide_mlp

eval:
  every: null
