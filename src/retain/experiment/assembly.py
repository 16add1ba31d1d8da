"""From an experiment's settings to its data, model and Learner."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn

from retain.core.errors import RetainError
from retain.core.images import decoded
from retain.core.networks import frozen_copy, outputs_of
from retain.core.objective import Objective
from retain.data.custom import as_dataset
from retain.data.dataset import Dataset
from retain.data.features import encoder_settings, with_features
from retain.experiment.first_task import given_weights
from retain.experiment.settings import ExperimentSettings, ObjectiveSettings
from retain.training.assembly import make_learner, make_strategy
from retain.training.configuration import build
from retain.training.learner import Learner
from retain.training.scenario import Scenario
from retain.training.schedule import reseed_all
from retain.training.scorecard import Scorecard

_CPU = torch.device("cpu")
_CONVOLUTIONAL = ("retain.models.cnn.small_cnn", "retain.models.resnet.resnet18")
_used_layers: WeakSet[nn.Module] = WeakSet()


def load_data(settings: ExperimentSettings) -> Dataset:
    reseed_all(_CPU)  # data that takes no seed is the same in every job
    encoder = encoder_settings(settings.model)
    offered = {"encoder": encoder} if encoder else {}
    dataset = as_dataset(build("data", settings.data, seed=settings.seed, **offered), encoder)
    if settings.eval.split == "validation":
        dataset = dataset.for_validation(settings.eval.validation_share)
    if encoder is None:
        return dataset
    return with_features(
        dataset,
        encoder,
        lambda rows: _scenario(settings, rows).stages[0].train,
        settings.seed,
        settings.hardware.accelerator,
    )


def assemble(settings: ExperimentSettings, dataset: Dataset | None = None) -> Learner:
    reseed_all(_CPU, settings.seed, 0)
    strategy = make_strategy(settings)
    dataset = dataset or load_data(settings)
    reseed_all(_CPU, settings.seed, 1)
    scenario = _scenario(settings, dataset)
    objective = _objective(settings.objective, scenario.classes, dataset.train.targets)
    example = decoded(dataset.train[:2]).inputs
    if scenario.augment and scenario.augment(example).shape != example.shape:
        raise RetainError(f"augment must keep the inputs' shape, {list(example.shape[1:])}")

    reseed_all(_CPU, settings.seed)
    model = _model(settings.model, example, objective.outputs)
    every = settings.eval.every, settings.eval.every_initial
    scorecard = Scorecard(scenario.stages, *every, dataset.target_scale)
    learner = make_learner(settings, model, strategy, scenario, objective, scorecard)
    learner.reseed = reseed_all
    if settings.first_task.checkpoint:
        learner.shared_first_task = given_weights(settings.first_task.checkpoint, learner)
    return learner


def _scenario(settings: ExperimentSettings, dataset: Dataset) -> Scenario:
    """The tasks, each with its recipe."""
    scenario: Scenario = build("scenario", settings.scenario, dataset=dataset, seed=settings.seed)
    if settings.scheduler and scenario.stages[0].plan.anneal:
        raise RetainError("scenario.anneal and scheduler both set the learning rate; choose one")
    first, *later = (
        replace(stage, plan=replace(stage.plan, scheduler=settings.scheduler))
        for stage in scenario.stages
    )
    recipe = settings.first_task.model_dump(exclude={"checkpoint", "scheduler"}, exclude_none=True)
    if settings.first_task.checkpoint and (recipe or settings.first_task.scheduler):
        raise RetainError("first_task.checkpoint replaces the first task's training and its recipe")
    if settings.first_task.scheduler and not settings.scheduler:
        raise RetainError(
            "first_task.scheduler changes the scheduler, so choose one: scheduler=cosine"
        )
    if "steps" in recipe:
        recipe.setdefault("epochs", None)
    if settings.first_task.scheduler:
        recipe["scheduler"] = (settings.scheduler or {}) | settings.first_task.scheduler
    return replace(
        scenario,
        stages=[replace(first, plan=replace(first.plan, **recipe)), *later],
        augment=build("augment", settings.augment) if settings.augment else None,
        hold_batch_norm=settings.hold_batch_norm,
    )


def _objective(settings: ObjectiveSettings, classes: int | None, targets: Tensor) -> Objective:
    outputs = targets.shape[1] if classes is None else 1 if settings.single_output else classes
    loss = settings.loss
    if loss == "auto":
        loss = "cross_entropy" if outputs == classes else "squared_error"
    return Objective(outputs, classes, loss, settings.low, settings.high)


def _model(node: dict[str, Any], example: Tensor, outputs: int) -> nn.Module:
    row = list(example.shape[1:])
    model = build("model", node, input_shape=row, outputs=outputs, num_classes=outputs)
    if not isinstance(model, nn.Module):
        raise RetainError("model._target_ must make a torch.nn.Module")
    layers = [m for m in model.modules() if any(p.requires_grad for p in m.parameters(False))]
    if any(layer in _used_layers for layer in layers):
        raise RetainError(
            "model._target_ gave layers that an earlier run had; make or copy them anew"
        )
    _used_layers.update(layers)

    try:
        with torch.no_grad():
            if not isinstance(frozen_copy(model)(example.clone()), Tensor):
                model.register_forward_hook(_logits)
        shape = list(outputs_of(model, example).shape[1:])
    except RuntimeError as error:
        raise RetainError(f"the model cannot take inputs of shape {row}: {error}") from error
    # Only our own networks, since another may call `view` on what a convolution gives.
    if node["_target_"] in _CONVOLUTIONAL:
        model.register_forward_pre_hook(_channels_last)
    if shape != [outputs]:
        raise RetainError(f"the model gives outputs of shape {shape}; the data needs [{outputs}]")
    return model


def _channels_last(model: nn.Module, inputs: tuple[Tensor]) -> Tensor | None:
    """A CPU pools and normalises much faster in this layout."""
    return inputs[0].contiguous(memory_format=torch.channels_last) if model.training else None


def _logits(_model: nn.Module, _inputs: Any, outputs: Any) -> Tensor:
    logits = outputs.get("logits") if isinstance(outputs, Mapping) else outputs
    if not isinstance(logits, Tensor):
        raise RetainError(
            f"the model returns a {type(outputs).__name__}; "
            'it must return a tensor, or a dict with one under "logits"'
        )
    return logits
