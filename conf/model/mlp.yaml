_target_: retain.models.mlp.MLP
hidden: [128]
activation: relu # sigmoid, tanh, identity
output_activation: identity
bias: true
error_rule: gradient # raw is the second paper's rule
init_range: null # r draws weights from (-r, r); null is PyTorch's default
