_target_: retain.strategies.derpp.DarkReplay
buffer_per_class: 100
share: null # the weight of the old data; null is its share of all rows
alpha: 1.0
