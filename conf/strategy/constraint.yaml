# The weight constraint: distillation on the new inputs.
_target_: retain.strategies.constraint.Constraint
alpha: 1.0 # the weight α of the distillation loss
