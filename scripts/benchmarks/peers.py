"""The same training without retain. Each function returns the seconds that one step took."""

import copy
import logging
import subprocess
import time
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from sklearn.neural_network import MLPClassifier
from torch.utils.data import DataLoader, TensorDataset

import retain
from benchmarks.workloads import Workload


def pytorch(
    work: Workload,
    steps: int,
    method: str = "finetune",
    evaluate_every: int | None = None,
    device: str = "cpu",
    **options: bool,
) -> float:
    """Tensors in memory, no DataLoader, and one forward pass for all of a step's rows."""
    model = work.model().to(device)
    old_model, optimizer = copy.deepcopy(model), work.optimizer(model, **options)
    inputs, labels, targets = (tensor.to(device) for tensor in work.rows(steps))
    test, size = work.data.test, work.batch_size
    queries = torch.rand(work.data.classes, inputs.shape[1])  # their values do not affect the time
    sketch = retain.sketch(inputs, labels) if method == "sampling" else None

    start = _now(device)
    drawn = sketch.sample(len(inputs), seed=0) if sketch else None
    for step in range(steps):
        rows = slice(step * size, (step + 1) * size)
        x, y = inputs[rows], targets[rows]
        if method == "backward_query":
            x, y = torch.cat([x, queries[labels[rows]]]), torch.cat([y, y])
        elif method == "sampling":
            with torch.no_grad():
                x, y = torch.cat([x, drawn[rows]]), torch.cat([y, old_model(drawn[rows])])
        outputs = model(x)
        loss = work.loss(outputs, y)
        if method == "constraint":
            with torch.no_grad():
                old_outputs = old_model(x)
            loss = loss + work.loss(outputs, old_outputs)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if evaluate_every and (step + 1) % evaluate_every == 0:
            with torch.no_grad():
                (model(test.inputs.flatten(1)).argmax(1) == test.targets).float().mean().item()
    return (_now(device) - start) / steps


def _now(device: str = "cpu") -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def lightning(work: Workload, steps: int) -> float:
    """With no logger, progress bar or checkpoints."""

    class Plain(LightningModule):
        def __init__(self):
            super().__init__()
            self.model = work.model()

        def training_step(self, batch):
            return work.loss(self.model(batch[0]), batch[1])

        def configure_optimizers(self):
            return work.optimizer(self.model)

    class Stopwatch(Callback):
        def on_train_start(self, *_):
            self.start = _now()

        def on_train_end(self, *_):
            self.seconds = _now() - self.start

    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    inputs, _, targets = work.rows(steps)
    with warnings.catch_warnings(action="ignore"):
        Trainer(
            accelerator="cpu", max_epochs=1, barebones=True, callbacks=[stopwatch := Stopwatch()]
        ).fit(Plain(), DataLoader(TensorDataset(inputs, targets), work.batch_size))
    return stopwatch.seconds / steps


def numpy_loop(work: Workload, steps: int) -> float:
    """The second paper's listing, in float32: sigmoid layers without biases, raw errors."""
    weights = [parameter.detach().numpy() for parameter in work.model().parameters()]
    inputs, _, targets = (tensor.numpy() for tensor in work.rows(steps))
    start, rate = _now(), work.rate
    for x, y in zip(inputs, targets, strict=True):
        values = [x]
        for weight in weights:
            values.append(1 / (1 + np.exp(-(weight @ values[-1]))))
        error = y - values[-1]
        for weight, (below, own) in reversed(list(zip(weights, pairwise(values), strict=True))):
            delta = rate * error * own * (1 - own)
            if below is not x:
                error = error @ weight
            weight += np.outer(delta, below)
    return (_now() - start) / steps


def scikit_learn(work: Workload, steps: int) -> float:
    """One call for all the rows, which is faster than a call a row. It has biases and a softmax."""
    model = MLPClassifier(
        work.widths[1:-1],
        "logistic",
        solver="sgd",
        alpha=0,
        batch_size=work.batch_size,
        learning_rate_init=work.rate,
        momentum=0,
        shuffle=False,
    )
    inputs, labels, _ = (tensor.numpy() for tensor in work.rows(steps))
    start = _now()
    model.partial_fit(inputs, labels, classes=range(work.data.classes))
    return (_now() - start) / steps


class Avalanche:
    """Runs in another environment's Python, which is started once and then given jobs as files."""

    def __init__(self, python: Path, folder: Path) -> None:
        self.job = folder / "avalanche.pt"
        command = [python, "-P", Path(__file__).with_name("avalanche_worker.py")]
        pipe = subprocess.PIPE
        self.worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=folder)
        self._answer()  # its imports must not run beside a timing

    def __call__(self, work: Workload, steps: int) -> float:
        model = work.model()
        rows = [tensor.clone() for tensor in work.rows(steps)]
        torch.save((model, work.optimizer(model), *rows, work.batch_size), self.job)
        print(self.job, file=self.worker.stdin, flush=True)
        return float(self._answer()) / steps

    def close(self) -> None:
        self.worker.communicate()

    def _answer(self) -> str:
        if not (line := self.worker.stdout.readline()):
            raise SystemExit("Avalanche failed; is avalanche-lib installed for that Python?")
        return line
