# Adam.
_target_: torch.optim.Adam
lr: 0.001 # the learning rate
weight_decay: 0.0 # L2 decay
fused: true # use torch's fused kernel
