# Samples of a sketch of the old inputs.
_target_: retain.samplers.sketch.SketchSampler
bytes_per_class: 65536
epsilon: ${oc.select:sketch_epsilon,null}
