# @package _global_
# The Slurm launcher's code path on this machine, to try a sweep before submitting it.
defaults:
  - override /hydra/launcher: submitit_local

run:
  progress: false
