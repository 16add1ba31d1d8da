"""Reads the path of a job from each line, trains it with Avalanche, and prints the seconds.

This is Avalanche at its fastest: `Naive` on one experience, with no plugins, metrics or loggers.
"""

import sys
import time
import warnings
from contextlib import redirect_stdout

import torch
from torch.nn import functional
from torch.utils.data import TensorDataset

warnings.simplefilter("ignore")


def seconds_to_train(model, optimizer, inputs, labels, targets, batch_size):
    from avalanche.benchmarks import benchmark_from_datasets
    from avalanche.benchmarks.utils import AvalancheDataset
    from avalanche.training import Naive
    from avalanche.training.plugins import EvaluationPlugin

    def squared_error(outputs, targets):
        return functional.mse_loss(outputs, targets, reduction="sum") / (2 * len(outputs))

    dataset = AvalancheDataset([TensorDataset(inputs, targets, torch.zeros_like(labels))])
    strategy = Naive(
        model=model,
        optimizer=optimizer,
        criterion=squared_error if targets.is_floating_point() else functional.cross_entropy,
        train_mb_size=batch_size,
        evaluator=EvaluationPlugin(loggers=[]),
    )
    experience = benchmark_from_datasets(train=[dataset]).train_stream[0]
    start = time.perf_counter()
    strategy.train(experience, shuffle=False, pin_memory=False)
    return time.perf_counter() - start


if __name__ == "__main__":
    torch.set_num_threads(1)
    with redirect_stdout(sys.stderr):
        import avalanche.training  # noqa: F401
    print("ready", flush=True)
    for line in sys.stdin:
        with redirect_stdout(sys.stderr):
            seconds = seconds_to_train(*torch.load(line.strip(), weights_only=False))
        print(seconds, flush=True)
