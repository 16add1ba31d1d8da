# Output combining: a network for each task.
_target_: retain.strategies.combine.Combine
share: null # the weight of the old data; null is its share of all rows
