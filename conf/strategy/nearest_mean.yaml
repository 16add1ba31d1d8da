# The nearest class mean, with no network.
_target_: retain.strategies.nearest_mean.NearestMean
