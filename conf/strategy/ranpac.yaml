_target_: retain.strategies.ranpac.RanPAC
width: 10000 # random features; it keeps 4 x width² bytes
ridge: 0.03 # times the mean diagonal of their Gram matrix
