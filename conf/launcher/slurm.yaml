# @package _global_
# A Slurm job for each of a sweep's jobs. Add hydra.launcher.partition=… as your cluster needs.
defaults:
  - override /hydra/launcher: submitit_slurm

run:
  progress: false
hydra:
  launcher:
    timeout_min: 240
    cpus_per_task: 2
    mem_gb: 8
