"""Experiments on a pretrained encoder: each row is encoded once, and tasks train a top on that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)
from torch import Tensor

from retain.core.checks import checked, explain
from retain.core.errors import RetainError
from retain.core.rows import Rows
from retain.data.dataset import Dataset
from retain.data.storage import cached
from retain.models.encoder import Kind, encoder_device, unit_scale
from retain.models.finetuning import finetune
from retain.models.hub import locate
from retain.models.mlp import MLP
from retain.models.pretrained import DEFAULT_ENCODERS, load_encoder


class EncoderSettings(BaseModel):
    """The settings of `model=pretrained` that decide the features."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    encoder: str | None = None
    image_size: PositiveInt | None = None
    finetune_epochs: NonNegativeInt = 0
    finetune_lr: PositiveFloat = 1e-4

    @property
    def changes_features(self) -> bool:
        """Whether the features differ from those of the checkpoint as it was published."""
        return bool(self.finetune_epochs or self.image_size)


@checked
def top(
    input_shape: Sequence[PositiveInt],
    outputs: PositiveInt,
    hidden: Sequence[PositiveInt] = (),
    **_encoder_settings: Any,
) -> MLP:
    """The part of `model=pretrained` that every task trains."""
    return MLP(input_shape, outputs, hidden)


def encoder_settings(model: Mapping[str, Any]) -> EncoderSettings | None:
    """Those in a run's `model` settings; None if the model has no pretrained encoder."""
    if model.get("_target_") != f"{__name__}.{top.__name__}":
        return None
    try:
        return EncoderSettings(
            **{k: v for k, v in model.items() if k not in ("_target_", "hidden")}
        )
    except ValidationError as error:
        raise explain(error, "model") from error


def with_features(
    dataset: Dataset,
    settings: EncoderSettings,
    first_task: Callable[[Dataset], Rows],
    seed: int,
    accelerator: str,
) -> Dataset:
    """The data set with features for inputs. A job that finds them cached loads no encoder.

    `first_task` cuts out the training rows that the encoder may be fine-tuned on.
    """
    if dataset.is_encoded:
        return _scaled(dataset)
    if dataset.items is None:
        if dataset.train.inputs.ndim != 4:
            raise RetainError("a pretrained encoder needs texts or images; a table takes model=mlp")
        dataset = dataset.with_items([*dataset.train.inputs, *dataset.test.inputs])
    items = dataset.items or []
    kind: Kind = "text" if isinstance(items[0], str) else "image"
    if kind == "text" and settings.image_size:
        raise RetainError("model.image_size is for images, and the data holds texts")
    name = settings.encoder or DEFAULT_ENCODERS[kind]
    recipe: list[Any] = ["features", settings.image_size]
    if epochs := settings.finetune_epochs:
        if dataset.classes is None:
            raise RetainError("model.finetune_epochs needs classes, and the targets are values")
        first = first_task(dataset)
        numbers = first.inputs[:, 0].tolist()
        recipe += [epochs, settings.finetune_lr, seed, numbers, first.targets.tolist()]

    def compute() -> Tensor:
        encoder = load_encoder(name, kind, image_size=settings.image_size).to(
            encoder_device(accelerator)
        )
        if epochs:
            own = [items[number] for number in numbers]
            finetune(encoder, own, first.targets, epochs, settings.finetune_lr, seed)
        return encoder.encode(items)

    folder = locate(name)
    files = sorted([*folder.glob("*.json"), *folder.glob("*.safetensors"), *folder.glob("1_*/*")])
    features = cached(recipe, chain(files, items), compute)
    return _scaled(dataset.with_inputs(features))


def _scaled(dataset: Dataset) -> Dataset:
    train, test = (
        Rows(unit_scale(rows.inputs), rows.targets) for rows in (dataset.train, dataset.test)
    )
    return replace(dataset, train=train, test=test, is_encoded=True)
