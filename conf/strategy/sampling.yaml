# Network sampling: distillation at inputs from a sampler.
_target_: retain.strategies.sampling.Sampling
sampler: ${sampler} # where replay inputs come from; choose it with sampler=
share: null # the weight of the old data; null is its share of all rows
points: null # a fixed number of sampled inputs; null draws afresh at every step
