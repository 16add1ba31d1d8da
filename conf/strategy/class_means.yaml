_target_: retain.strategies.class_means.ClassMeans
