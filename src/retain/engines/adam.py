"""Adam without the import of torch's compiler, which takes longer than a small update does."""

import inspect

import torch


class Adam(torch.optim.Adam):
    """torch's own, less the decorator that imports `torch._dynamo` as parameters are added."""

    add_param_group = inspect.unwrap(torch.optim.Optimizer.add_param_group)
