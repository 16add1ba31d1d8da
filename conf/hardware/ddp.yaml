# Several processes, on GPUs or on the CPU.
defaults:
  - auto

devices: 2
strategy: ddp_spawn
