# Fully connected layers.
_target_: retain.models.mlp.MLP
hidden: [128] # the widths of the hidden layers
activation: relu # of the hidden layers: relu, sigmoid, tanh or identity
output_activation: identity # of the last layer
bias: true # whether layers have biases
error_rule: gradient # gradient is backpropagation, and raw the rule of the second paper's listing
init_range: null # r draws weights from (-r, r); null is PyTorch's default
