defaults:
  - _self_
  - data: digits
  - scenario: old_new
  - model: mlp
  - optimizer: adam
  - scheduler: null
  - augment: null
  - strategy: sampling
  - sampler: auto
  - hardware: auto
  - experiment: null
  - launcher: null
  - search: null
  - override hydra/job_logging: none

seed: 0 # of the weights, the rows' order and the samples
engine: auto # the fastest that applies; or autograd (plain PyTorch), mlp, fused
hold_batch_norm: true # later tasks keep the first task's statistics; false lets them adapt

first_task: # its own recipe; each null is as in the later tasks
  epochs: null # passes over the first task's rows
  steps: null # its optimiser steps, in place of epochs
  batch_size: null # its rows a step
  lr: null # its learning rate
  weight_decay: null # its weight decay
  scheduler: {} # changes to the scheduler, such as +first_task.scheduler.milestones=[60,120]
  checkpoint: null # a file of weights, in place of training it

objective:
  loss: auto # cross_entropy for classes, squared_error for values
  low: 0.0 # under squared_error, the target of a wrong class
  high: 1.0 # under squared_error, the target of the right class
  single_output: false # two classes on one output

eval:
  every: auto # samples between evaluations; auto is 20 a task, null only as a task ends
  every_initial: null # as eval.every, for the first task
  split: test # the rows to score on; validation takes them from the training rows
  validation_share: 0.1 # the share of the training rows to set aside for that

run:
  checkpoint_seconds: 60 # between checkpoints inside a task
  initial_networks: null # a folder in which runs share their first network; sweeps have one
  progress: true # show a progress bar

hydra:
  output_subdir: null # settings.json holds the settings, and a refused run must not overwrite them
  job:
    name: retain
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    subdir: ${job_folder:${hydra.overrides.task},${hydra.sweep.dir},${oc.select:hydra.job.env_set.RETAIN_SWEPT_KEYS,''}}
  callbacks:
    summary:
      _target_: retain.experiment.sweep.Summary
