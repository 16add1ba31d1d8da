# Keeps every old input.
_target_: retain.samplers.simple.OldInputs
