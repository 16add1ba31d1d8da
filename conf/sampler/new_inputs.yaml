_target_: retain.samplers.simple.NewInputs
