# No training after the first task.
_target_: retain.strategies.references.Frozen
