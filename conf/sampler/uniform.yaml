# Uniform noise over the range of the new inputs. Keeps nothing.
_target_: retain.samplers.simple.Uniform
