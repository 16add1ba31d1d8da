# iCaRL: distillation, herded exemplars and the nearest mean.
_target_: retain.strategies.icarl.ICaRL
buffer_per_class: 100
buffer_size: null # a fixed total, which the classes seen so far share, in place of buffer_per_class
