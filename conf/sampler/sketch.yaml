_target_: retain.samplers.sketch.SketchSampler
bytes_per_class: 65536
