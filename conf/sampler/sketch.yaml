_target_: retain.samplers.sketch.SketchSampler
bytes_per_class: 65536
epsilon: ${oc.select:sketch_epsilon,null} # of differential privacy; null, as in experiments, is exact
