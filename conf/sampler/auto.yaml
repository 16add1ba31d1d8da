_target_: retain.samplers.auto.Auto
bytes_per_class: 65536
epsilon: ${oc.select:sketch_epsilon,null} # of differential privacy; null, as in experiments, is exact
doubt: 0.14 # without a sketch: the share of new classes' rows that may be left to old classes
