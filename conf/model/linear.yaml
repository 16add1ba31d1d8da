_target_: retain.models.mlp.MLP
bias: true
