"""From an experiment's settings to its data, model and Learner."""

from typing import Any

import torch
from torch import nn

from retain.core.errors import RetainError
from retain.core.networks import outputs_of
from retain.core.objective import Objective
from retain.experiment.settings import ExperimentSettings, ObjectiveSettings
from retain.training.assembly import make_learner, make_strategy
from retain.training.configuration import build
from retain.training.learner import Learner
from retain.training.scenario import Scenario
from retain.training.schedule import reseed
from retain.training.scorecard import Scorecard


def assemble(settings: ExperimentSettings) -> Learner:
    strategy = make_strategy(settings)
    dataset = build("data", settings.data, seed=settings.seed)
    if settings.eval.split == "validation":
        dataset = dataset.for_validation(settings.eval.validation_share)
    scenario: Scenario = build("scenario", settings.scenario, dataset=dataset, seed=settings.seed)
    objective = _objective(settings.objective, scenario.classes, dataset.train.targets)

    reseed(torch.device("cpu"), settings.seed)
    example = dataset.train.inputs[:2]
    shape = list(example.shape[1:])
    model = build("model", settings.model, input_shape=shape, outputs=objective.outputs)
    _check_fit(model, example, objective.outputs)
    every = settings.eval.every, settings.eval.every_initial
    scorecard = Scorecard(scenario.stages, *every, dataset.target_scale)
    return make_learner(settings, model, strategy, scenario, objective, scorecard)


def _objective(
    settings: ObjectiveSettings, classes: int | None, targets: torch.Tensor
) -> Objective:
    outputs = targets.shape[1] if classes is None else 1 if settings.single_output else classes
    loss = settings.loss
    if loss == "auto":
        loss = "cross_entropy" if outputs == classes else "squared_error"
    return Objective(outputs, classes, loss, settings.low, settings.high)


def _check_fit(model: Any, example: torch.Tensor, outputs: int) -> None:
    if not isinstance(model, nn.Module):
        raise RetainError("model._target_ must make a torch.nn.Module")
    try:
        shape = list(outputs_of(model, example).shape[1:])
    except RuntimeError as error:
        raise RetainError(
            f"the model cannot take inputs of shape {list(example.shape[1:])}: {error}"
        ) from error
    if shape != [outputs]:
        raise RetainError(f"the model gives outputs of shape {shape}; the data needs [{outputs}]")
