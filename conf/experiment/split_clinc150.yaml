# @package _global_
# CLINC150 in 10 tasks of 15 intents, on a frozen MiniLM.
defaults:
  - override /data: clinc150
  - override /scenario: tasks
  - override /model: pretrained

scenario:
  tasks: 10
  steps: 500
  anneal: true

eval:
  every: null
