# Inputs inferred from the old network and the new rows. Keeps nothing.
_target_: retain.samplers.inferred.Inferred
doubt: 0.14
