# The new inputs, which gives the weight constraint. Keeps nothing.
_target_: retain.samplers.simple.NewInputs
