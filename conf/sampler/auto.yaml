# The sketch where there is one, and inferred inputs for the rest.
_target_: retain.samplers.auto.Auto
bytes_per_class: 65536 # the sketch's budget; regression counts as one class
epsilon: ${oc.select:sketch_epsilon,null} # of privacy: 5 in updates, null (exact) in train
doubt: 0.14 # without a sketch: the share of new classes' rows that may be left to old classes
