# DER++: replay of stored rows and of their logits.
_target_: retain.strategies.derpp.DarkReplay
buffer_per_class: 100
buffer_size: null # a fixed total, which the classes seen so far share, in place of buffer_per_class
share: null # the weight of the old data; null is its share of all rows
alpha: 1.0
