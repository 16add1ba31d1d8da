# Huh's replay of one inverted input a class.
_target_: retain.strategies.backward_query.BackwardQuery
