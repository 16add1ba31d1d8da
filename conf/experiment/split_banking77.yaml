# @package _global_
# Banking77 in 7 tasks of 11 intents, on a frozen MiniLM.
defaults:
  - override /data: banking77
  - override /scenario: tasks
  - override /model: pretrained

scenario:
  tasks: 7
  steps: 500
  anneal: true

eval:
  every: null
