"""Run one of Avalanche's methods on the split protocol, and print its accuracy and CPU seconds.

    python avalanche_methods.py TENSORS METHOD STEPS BUFFER_SIZE

It gets fused Adam, data in memory, and no metrics or loggers. The tasks are 0/1, 2/3 and so on.
"""

import sys
import time
import warnings
from contextlib import redirect_stdout

import torch
from torch import nn
from torch.utils.data import TensorDataset

warnings.simplefilter("ignore")
TASKS, BATCH = 5, 128


def make_strategy(method, steps, buffer_size):
    from avalanche.core import SupervisedPlugin
    from avalanche.training import AGEM, ER_ACE, ICaRL
    from avalanche.training.plugins import EvaluationPlugin

    class FixedSteps(SupervisedPlugin):
        def before_training_exp(self, strategy, **_):
            strategy.optimizer.state.clear()

        def after_training_iteration(self, strategy, **_):
            if (strategy.clock.train_iterations + 1) % steps == 0:
                strategy.stop_training()

    body = nn.Sequential(nn.Linear(784, 400), nn.ReLU(), nn.Linear(400, 400), nn.ReLU())
    head = nn.Linear(400, 10)
    model = nn.Sequential(body, head)
    common = {
        "optimizer": torch.optim.Adam(model.parameters(), 0.001, fused=True),
        "train_mb_size": BATCH,
        "eval_mb_size": 1024,
        "train_epochs": steps,  # more than enough: FixedSteps ends each task
        "plugins": [FixedSteps()],
        "evaluator": EvaluationPlugin(loggers=[]),
    }
    if method == "icarl":
        memory = {"memory_size": buffer_size, "fixed_memory": True, "buffer_transform": None}
        return ICaRL(feature_extractor=body, classifier=head, **memory, **common)
    common |= {"model": model, "criterion": nn.CrossEntropyLoss()}
    if method == "agem":
        return AGEM(patterns_per_exp=buffer_size // TASKS, sample_size=BATCH, **common)
    return ER_ACE(mem_size=buffer_size, batch_size_mem=BATCH, **common)


def measure(path, method, steps, buffer_size):
    from avalanche.benchmarks import nc_benchmark

    torch.manual_seed(0)
    train, test = (TensorDataset(*pair) for pair in torch.load(path, weights_only=True))
    for dataset in (train, test):
        dataset.targets = dataset.tensors[1].tolist()
    benchmark = nc_benchmark(train, test, TASKS, task_labels=False, shuffle=False)
    strategy = make_strategy(method, steps, buffer_size)
    started = time.process_time()
    for experience in benchmark.train_stream:
        strategy.train(experience, pin_memory=False)
    assert strategy.clock.train_iterations == TASKS * steps
    inputs, labels = test.tensors
    with torch.no_grad():
        is_right = (strategy.model.eval()(inputs).argmax(1) == labels).float()
    accuracy = sum(float(is_right[labels // 2 == task].mean()) for task in range(TASKS)) / TASKS
    return accuracy, time.process_time() - started


if __name__ == "__main__":
    torch.set_num_threads(1)
    with redirect_stdout(sys.stderr):
        results = measure(*sys.argv[1:3], *map(int, sys.argv[3:]))
    print(*results)
