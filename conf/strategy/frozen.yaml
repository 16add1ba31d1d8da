_target_: retain.strategies.references.Frozen
