# A-GEM: stored rows remove the part of a gradient that would harm them.
_target_: retain.strategies.agem.AveragedGEM
buffer_per_class: 100
buffer_size: null # a fixed total, which the classes seen so far share, in place of buffer_per_class
reference_rows: 128 # stored rows behind each reference gradient
