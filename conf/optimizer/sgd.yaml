# Stochastic gradient descent.
_target_: torch.optim.SGD
lr: 0.01
momentum: 0.0 # 0 lets small steps run on the fused engine
weight_decay: 0.0
fused: true
