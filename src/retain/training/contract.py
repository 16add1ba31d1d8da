"""The checks that every strategy must pass, yours included."""

import io
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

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

_WIDTH, _TASKS, _ROWS = 5, 3, 48
_PLAN = Plan(batch_size=4, steps=8)
_CHUNK_ROWS = 16  # two chunks a task, so that a run can stop inside one


def check_strategy(make_strategy: Callable[[], Strategy]) -> None:
    """Raise AssertionError, naming the broken rule, unless on three small tasks the strategy:

    - gives the same result for the same seed, on every engine, and after a resume at any point;
    - leaves the old network and the rows as they were;
    - predicts differently from `finetune` after the first new task;
    - runs for classification and for regression, or refuses one of them in `check`.
    """
    objectives = [
        objective
        for objective in (Objective.classification(2 * _TASKS), Objective.regression())
        if _accepts(make_strategy(), objective)
    ]
    _require(bool(objectives), "it refuses both classification and regression")
    with torch.random.fork_rng(devices=[]):
        for objective in objectives:
            _check(make_strategy, objective)


def _check(make_strategy: Callable[[], Strategy], objective: Objective) -> None:
    run = partial(_run, make_strategy, objective)
    first = run()
    _require(torch.equal(first.served[-1], run().served[-1]), "the same seed gave another result")
    for snapshot in first.snapshots[:-1]:
        _require(
            torch.equal(first.served[-1], run(snapshot=snapshot).served[-1]),
            "a resumed run differs from an unbroken one; is all lasting state in self.kept?",
        )
    for engine in ("mlp", "auto"):  # `auto` is the fused engine, where that can run the strategy
        agrees = torch.allclose(first.served[-1], run(engine=engine).served[-1], atol=1e-3)
        _require(agrees, f"engine={engine} disagrees with the reference engine")
    if type(make_strategy()) is not Finetune:
        plain = _run(Finetune, objective)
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
    objective: Objective,
    engine: EngineChoice = "autograd",
    snapshot: bytes | None = None,
) -> _Observer:
    torch.manual_seed(0)
    stages = [Stage(_rows(number, objective), _PLAN) for number in range(_TASKS)]
    learner = Learner(
        MLP([_WIDTH], objective.outputs, [8], "tanh"),
        make_strategy(),
        Scenario(stages, objective.classes),
        objective,
        partial(torch.optim.SGD, lr=1e-3),
        engine=engine,
        chunk_rows=_CHUNK_ROWS,
    )
    if snapshot:
        learner.restore(torch.load(io.BytesIO(snapshot), weights_only=True))
    observer = _Observer(learner)
    learner.run(observer)
    return observer


def _rows(task: int, objective: Objective) -> Rows:
    labels = 2 * task + torch.arange(_ROWS) % 2
    inputs = torch.randn(2 * _TASKS, _WIDTH)[labels] + 0.3 * torch.randn(_ROWS, _WIDTH)
    return Rows(inputs, inputs[:, :1].tanh() if objective.classes is None else labels)


def _accepts(strategy: Strategy, objective: Objective) -> bool:
    try:
        strategy.check(objective)
    except RetainError:
        return False
    return True


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(f"the strategy breaks the contract: {otherwise}")
