_target_: retain.strategies.references.Scratch
