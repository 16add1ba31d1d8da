# @package _global_
# A sweep's jobs side by side on this machine, one core each.
defaults:
  - override /hydra/launcher: joblib

hardware:
  threads: 1
run:
  progress: false
