_target_: retain.samplers.simple.Uniform
