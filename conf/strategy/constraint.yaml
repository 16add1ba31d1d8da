_target_: retain.strategies.constraint.Constraint
alpha: 1.0
