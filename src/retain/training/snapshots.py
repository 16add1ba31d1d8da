"""A Learner's state between two chunks, in types that load with `weights_only=True`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lightning_utilities import apply_to_collection
from torch import Tensor, device, nn

from retain.core.errors import RetainError

if TYPE_CHECKING:
    from retain.training.learner import Learner

Snapshot = dict[str, Any]
_PROGRESS = ("chunks_done", "seen", "known_classes", "engine_name", "losses", "notes", "scalars")


def take(learner: Learner) -> Snapshot:
    assert learner.task is not None
    inside_task = not learner.chunks[learner.chunks_done - 1].is_last
    old_model = learner.task.old_model if inside_task else None
    return {
        "model": learner.model.state_dict(),
        "old_model": old_model.state_dict() if old_model else None,
        "strategy": learner.strategy.state_dict(),
        "trains": {name: p.requires_grad for name, p in _parameters(learner).items()},
        "optimizer": learner.optimizer.state_dict() if inside_task else None,
        "average": learner.ema.means if learner.ema and inside_task else None,
        "scorecard": learner.scorecard.state_dict() if learner.scorecard else None,
        "seconds": learner.clock.read(),
        "progress": {name: getattr(learner, name) for name in _PROGRESS},
    }


def restore(learner: Learner, snapshot: Snapshot) -> None:
    """Go back to the start of the snapshot's task. `resume_task` does the rest."""
    progress, weights = snapshot["progress"], snapshot["old_model"] or snapshot["model"]
    if _misfits(learner.model, weights) or _misfits(learner.strategy, snapshot["strategy"]):
        _grow(learner, sum(chunk.is_last for chunk in learner.chunks[: progress["chunks_done"]]))
    # Inside a task, `begin_task` has yet to add its parameters again.
    load = _load if snapshot["optimizer"] is None else load_what_fits
    load(learner.model, weights)
    load(learner.strategy, snapshot["strategy"])
    for name, parameter in _parameters(learner).items():
        parameter.requires_grad_(snapshot.get("trains", {}).get(name, parameter.requires_grad))
    if learner.scorecard:
        learner.scorecard.load_state_dict(snapshot["scorecard"])
    learner.clock.seconds.update(snapshot["seconds"])
    vars(learner).update({name: progress[name] for name in _PROGRESS if name in progress})


def resume_task(learner: Learner, snapshot: Snapshot) -> None:
    """Catch up with a snapshot from inside the task that has just begun again."""
    _load(learner.model, snapshot["model"])
    _load(learner.strategy, on_device(snapshot["strategy"], learner.device))
    groups = learner.optimizer.state_dict()["param_groups"]  # with the task's initial rates
    learner.optimizer.load_state_dict(snapshot["optimizer"] | {"param_groups": groups})
    if learner.ema:
        learner.ema.restore(snapshot["average"])


def load_final_weights(learner: Learner, snapshot: Snapshot) -> None:
    if _misfits(learner.model, snapshot["model"]):
        _grow(learner, len(learner.scenario.stages))
    _load(learner.model, snapshot["model"])


def on_device(state: dict[str, Any], place: device | str) -> dict[str, Any]:
    return apply_to_collection(state, Tensor, Tensor.to, place)


def load_what_fits(module: nn.Module, state: dict[str, Any]) -> None:
    misfits = _misfits(module, state)
    module.load_state_dict({k: v for k, v in state.items() if k not in misfits}, strict=False)


def _load(module: nn.Module, state: dict[str, Any]) -> None:
    if misfits := _misfits(module, state):
        raise RetainError(f"the checkpoint does not fit {type(module).__name__}, at {min(misfits)}")
    module.load_state_dict(state, strict=False)


def _grow(learner: Learner, tasks: int) -> None:
    """Let the strategy add the parameters of the first `tasks` tasks again, without training."""
    for stage in range(tasks):
        task = learner.make_task(stage)
        learner.strategy.begin_task(task)
        learner.strategy.end_task(task)
        learner.known_classes = task.seen_classes


def _misfits(module: nn.Module, state: dict[str, Any]) -> set[str]:
    """The entries that only one of the two has, or that differ in shape."""
    own = module.state_dict()
    shapes = [{(k, getattr(v, "shape", None)) for k, v in each.items()} for each in (own, state)]
    # A sampler that keeps nothing may come or go between versions.
    empty = {name for name, value in (own | state).items() if isinstance(value, dict) and not value}
    return {name for name, _ in shapes[0] ^ shapes[1]} - empty


def _parameters(learner: Learner) -> dict[str, nn.Parameter]:
    model, strategy = learner.model, learner.strategy
    return dict([*model.named_parameters("model"), *strategy.named_parameters("strategy")])
