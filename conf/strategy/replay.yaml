# Experience replay of a few stored rows.
_target_: retain.strategies.replay.Replay
buffer_per_class: 100 # stored rows of each class, or in all for regression
buffer_size: null # a fixed total, which the classes seen so far share, in place of buffer_per_class
share: null # the weight of the old data; null is its share of all rows
