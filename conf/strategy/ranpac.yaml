# RanPAC's head: ridge regression on random features.
_target_: retain.strategies.ranpac.RanPAC
width: 10000 # random features; it keeps 4 x width² bytes
ridge: 0.03 # ranpac: times the mean diagonal of the Gram matrix
