# A fresh network on the new rows alone.
_target_: retain.strategies.references.Scratch
