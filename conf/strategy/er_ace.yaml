# ER-ACE: replay with an asymmetric cross-entropy.
_target_: retain.strategies.er_ace.AsymmetricReplay
buffer_per_class: 100
buffer_size: null # a fixed total, which the classes seen so far share, in place of buffer_per_class
