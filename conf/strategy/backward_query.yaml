_target_: retain.strategies.backward_query.BackwardQuery
