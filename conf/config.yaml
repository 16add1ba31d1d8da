defaults:
  - _self_
  - data: digits
  - scenario: old_new
  - model: mlp
  - optimizer: adam
  - strategy: sampling
  - sampler: auto
  - hardware: auto
  - experiment: null
  - launcher: null
  - search: null
  - override hydra/job_logging: none

seed: 0
engine: auto # autograd (plain PyTorch), mlp, fused

objective:
  loss: auto # cross_entropy for classes, squared_error for values
  low: 0.0 # under squared_error, the target of a wrong class
  high: 1.0 # and of the right one
  single_output: false # two classes on one output

eval:
  every: auto # samples between evaluations; auto is 20 a task, null only as a task ends
  every_initial: null # the same for the first task
  split: test # validation scores on training rows that are set aside
  validation_share: 0.1

run:
  checkpoint_seconds: 60
  initial_networks: null # a folder in which runs share them; a sweep has its own
  progress: true

hydra:
  output_subdir: null # settings.json holds the settings, and a refused run must not overwrite them
  job:
    name: retain
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    subdir: ${job_name:${hydra.overrides.task}}
  callbacks:
    summary:
      _target_: retain.experiment.sweep.Summary
