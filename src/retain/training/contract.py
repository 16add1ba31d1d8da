"""The checks that every strategy must pass, yours included."""

import copy
import inspect
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from retain.core.errors import RetainError
from retain.core.networks import outputs_of
from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.engines.base import EngineChoice
from retain.models.mlp import MLP
from retain.strategies.base import Strategy
from retain.strategies.references import Finetune
from retain.training.learner import Learner
from retain.training.scenario import Scenario
from retain.training.schedule import Plan, Stage

_WIDTH, _TASKS, _ROWS, _IMAGE_SIDE = 5, 3, 48, 32
_PLAN = Plan(batch_size=4, steps=8)
_CHUNK_ROWS = 16  # two chunks a task, so that a run can stop inside one


def check_strategy(
    make_strategy: Callable[[], Strategy],
    model: nn.Module | Callable[..., nn.Module] | None = None,
    inputs: Tensor | None = None,
) -> None:
    """Raise AssertionError, naming the broken rule, unless on three small tasks the strategy:

    - gives the same result for the same seed, on every engine, and after a resume at any point;
    - leaves the old network and the rows as they were;
    - predicts differently from `finetune` after the first new task;
    - runs for classification and for regression, or refuses one of them in `check`.

    `model` is a network, which is copied, or a function that makes one and may take `input_shape`
    and `outputs`. The default is a small MLP. `inputs` are rows that the model accepts; without
    them the rows are random, in the shape that its first layer suggests.
    """
    checked = 0
    with torch.random.fork_rng(devices=[]):
        for is_regression in (False, True):
            torch.manual_seed(0)
            problem = _Problem.make(_small_mlp if model is None else model, inputs, is_regression)
            if problem and _accepts(make_strategy(), problem.objective):
                _check(make_strategy, problem)
                checked += 1
    _require(checked > 0, "it refuses both classification and regression")


def _small_mlp(input_shape: Sequence[int], outputs: int) -> nn.Module:
    return MLP(input_shape, outputs, [8], "tanh")


@dataclass(frozen=True)
class _Problem:
    model: nn.Module
    objective: Objective
    tasks: list[Rows]

    @classmethod
    def make(
        cls, model: Callable[..., Any], inputs: Tensor | None, is_regression: bool
    ) -> "_Problem | None":
        """None where the model has too few outputs to classify."""
        shape = [_WIDTH] if inputs is None else list(inputs.shape[1:])
        if not isinstance(model, nn.Module):
            offered = {"input_shape": shape, "outputs": 1 if is_regression else 2 * _TASKS}
            wanted = inspect.signature(model).parameters
            model = model(**{name: value for name, value in offered.items() if name in wanted})
        network = copy.deepcopy(cast(nn.Module, model)).cpu()
        labels = torch.arange(_TASKS)[:, None] * 2 + torch.arange(_ROWS) % 2
        if inputs is None:
            centres = torch.randn(2 * _TASKS, *_input_shape(network))[labels]
            rows = centres + 0.3 * torch.randn_like(centres)
        else:
            rows = inputs.cpu().float()[torch.randint(len(inputs), labels.shape)]
        try:
            outputs = outputs_of(network, rows[0]).shape[1]
        except (RuntimeError, ValueError, IndexError, AssertionError) as error:
            raise RetainError(
                f"the model cannot take rows of shape {list(rows.shape[2:])}; pass some as inputs="
            ) from error
        if is_regression:
            levels = (-1) ** torch.arange(_TASKS)[:, None, None]  # so that the tasks conflict
            values = (rows.flatten(2)[..., :1].tanh() + levels).repeat(1, 1, outputs)
            return cls(network, Objective.regression(outputs), list(map(Rows, rows, values)))
        if outputs == 1:
            return None
        tasks = list(map(Rows, rows, labels % outputs))
        return cls(network, Objective.classification(outputs), tasks)


def _input_shape(model: nn.Module) -> list[int]:
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            return [layer.in_features]
        if isinstance(layer, nn.Conv2d):
            return [layer.in_channels, _IMAGE_SIDE, _IMAGE_SIDE]
    return [_WIDTH]


def _check(make_strategy: Callable[[], Strategy], problem: _Problem) -> None:
    run = partial(_run, make_strategy, problem)
    first = run()
    _require(torch.equal(first.served[-1], run().served[-1]), "the same seed gave another result")
    for snapshot in first.snapshots[:-1]:
        _require(
            torch.equal(first.served[-1], run(snapshot=snapshot).served[-1]),
            "a resumed run differs from an unbroken one; is all lasting state in self.kept?",
        )
    fastest = run(engine="auto")
    for fast in (fastest, *([run(engine="mlp")] if fastest.learner.engine_name == "fused" else [])):
        _require(
            torch.allclose(first.served[-1], fast.served[-1], atol=1e-3),
            f"the {fast.learner.engine_name} engine disagrees with the reference",
        )
    if type(make_strategy()) is not Finetune:
        plain = _run(Finetune, problem)
        _require(not torch.equal(first.served[1], plain.served[1]), "it is the same as finetune")


class _Observer:
    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.inputs = torch.cat([stage.train.inputs for stage in learner.scenario.stages])
        self.served: list[Tensor] = []  # after each task
        self.snapshots: list[bytes] = []  # after each chunk
        self.old_outputs: Tensor | None = None

    def __call__(self) -> None:
        learner, task = self.learner, self.learner.task
        assert task is not None
        inputs = torch.cat([stage.train.inputs for stage in learner.scenario.stages])
        _require(torch.equal(inputs, self.inputs), "it changed the rows")
        if self.old_outputs is not None:
            same = torch.equal(task.old_outputs(self.inputs), self.old_outputs)
            _require(same, "it changed the old network")
        buffer = io.BytesIO()
        torch.save(learner.snapshot(), buffer)
        self.snapshots.append(buffer.getvalue())
        if learner.chunks[learner.chunks_done - 1].is_last:
            self.old_outputs = outputs_of(learner.model, self.inputs)
            self.served.append(learner.strategy.served(task, self.inputs, self.old_outputs))


def _run(
    make_strategy: Callable[[], Strategy],
    problem: _Problem,
    engine: EngineChoice = "autograd",
    snapshot: bytes | None = None,
) -> _Observer:
    torch.manual_seed(0)
    learner = Learner(
        copy.deepcopy(problem.model),
        make_strategy(),
        Scenario([Stage(rows, _PLAN) for rows in problem.tasks], problem.objective.classes),
        problem.objective,
        partial(torch.optim.SGD, lr=1e-3),
        engine=engine,
        chunk_rows=_CHUNK_ROWS,
    )
    if snapshot:
        learner.restore(torch.load(io.BytesIO(snapshot), weights_only=True))
    observer = _Observer(learner)
    learner.run(observer)
    return observer


def _accepts(strategy: Strategy, objective: Objective) -> bool:
    try:
        strategy.check(objective)
    except RetainError:
        return False
    return True


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(f"the strategy breaks the contract: {otherwise}")
