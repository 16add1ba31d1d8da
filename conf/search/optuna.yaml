# @package _global_
# A search on validation rows, as in
# `python train.py -m search=optuna "optimizer.lr=tag(log, interval(0.0001, 0.01))"`.
defaults:
  - override /hydra/sweeper: optuna

eval:
  split: validation
hydra:
  sweeper:
    direction: maximize # a job returns its accuracy, or minus its error
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0 # run again, a search asks for the same trials and finds them finished
