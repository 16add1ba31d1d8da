# Elastic weight consolidation.
_target_: retain.strategies.ewc.ElasticWeights
strength: 1.0e+6 # the penalty's weight, chosen with Adam; plain SGD needs far less
