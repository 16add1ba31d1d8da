_target_: retain.strategies.class_gaussians.ClassGaussians
bytes_per_class: 65536
ridge: 1.0 # added to every variance, as a multiple of the mean variance of an input
