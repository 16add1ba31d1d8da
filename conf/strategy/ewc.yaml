_target_: retain.strategies.ewc.ElasticWeights
strength: 1.0e+5
