_target_: retain.samplers.inferred.Inferred
doubt: 0.14 # the share of new classes' rows that may be left to old classes
