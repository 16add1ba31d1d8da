"""What timm and transformers models record about their classes, beside the head."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from retain.core.errors import RetainError
from retain.models.head import add_classes

LabelNames = Sequence[str] | Mapping[int, str]


def names_of_classes(
    model: nn.Module, before: int, after: int, given: LabelNames | None
) -> dict[int, str] | None:
    """A transformers model's names once it has `after` classes; None for any other model."""
    config = getattr(model, "config", None)
    if config is None or not isinstance(getattr(config, "id2label", None), dict):
        if given is not None:
            raise RetainError("label_names is for a transformers model, which stores them")
        return None
    if config.problem_type == "multi_label_classification":
        raise RetainError("the model is multi-label, and retain teaches one class a row")
    if given is not None and not isinstance(given, Mapping):
        if isinstance(given, str) or len(given) not in (after, after - before):
            raise RetainError(
                f"label_names should name all {after} classes, or the {after - before} new ones"
            )
        given = dict(enumerate(given, after - len(given)))
    known = {**config.id2label, **(given or {})}
    names = {number: str(known.get(number, f"LABEL_{number}")) for number in range(after)}
    repeats = len(config.id2label) - len(set(config.id2label.values()))  # as ImageNet's "crane"
    if given and (
        len(set(names.values())) < after - repeats or len(known.keys() | names.keys()) > after
    ):
        raise RetainError(f"label_names should give each class from 0 to {after - 1} its own name")
    return names


def record_classes(model: nn.Module, before: int, after: int, names: dict[int, str] | None) -> None:
    """So that the model is saved, and its loss computed, with `after` outputs."""
    for name, module in model.named_modules():
        # The auxiliary heads of GoogLeNet and Inception run only in training.
        if "aux" in name.lower() and isinstance(module, nn.Linear) and len(module.weight) == before:
            add_classes(module, after)
        for count in {"num_classes", "num_labels"} & vars(module).keys():
            if getattr(module, count) == before:
                setattr(module, count, after)
    if names is not None:
        config: Any = model.config
        config.id2label, config.label2id = names, {name: n for n, name in names.items()}
