# One linear layer.
_target_: retain.models.mlp.MLP
bias: true
