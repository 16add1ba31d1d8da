# A control: one Gaussian a class, and no network.
_target_: retain.strategies.class_gaussians.ClassGaussians
bytes_per_class: 65536 # the budget of a class's Gaussian
ridge: 1.0 # class_gaussians: added to every variance, in mean variances of an input
