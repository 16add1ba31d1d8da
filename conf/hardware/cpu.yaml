# The CPU alone.
defaults:
  - auto

accelerator: cpu
