_target_: retain.strategies.nearest_mean.NearestMean
