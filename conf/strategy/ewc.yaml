_target_: retain.strategies.ewc.ElasticWeights
strength: 1.0e+6 # chosen with Adam; plain SGD diverges unless it is far lower
