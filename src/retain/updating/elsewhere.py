"""The update of a model that was trained elsewhere."""

from collections.abc import Sequence
from numbers import Integral

import torch
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor, nn

from retain.core.errors import RetainError
from retain.core.rows import Rows
from retain.sketching import Sketch
from retain.strategies.base import Strategy
from retain.training.scenario import Prior
from retain.updating.foreign import WorkingCopy
from retain.updating.known_classes import known_classes
from retain.updating.learning import Learned, learn
from retain.updating.recipe import Recipe
from retain.updating.settings import Settings
from retain.updating.training import Start


@isolate_rng()
def update_copy(
    model: nn.Module,
    rows: Rows,
    settings: Settings,
    *,
    sketch: Sketch | None = None,
    task_is_stated: bool = True,
    check: Rows | None = None,
    old_rows: int | None = None,
    old_classes: Sequence[int] | None = None,
    strategy: Strategy | None = None,
) -> tuple[nn.Module, Learned]:
    if old_rows is not None and not (isinstance(old_rows, Integral) and old_rows > 0):
        raise RetainError(f"the number of old rows should be a positive integer, not {old_rows}")
    if sketch is not None:
        _require_fitting(sketch, rows)
    working, classes, notes = WorkingCopy(model, rows, task_is_stated), None, list[str]()
    if working.objective.classes is not None:
        classes = _old_classes(working, rows, sketch, old_classes)
        working.silence(classes)  # from far below, a spare output would take long to climb
        spare = (~classes[: working.old_outputs]).nonzero()[:, 0].tolist()
        if spare and old_classes is None:
            notes.append(f"the model never predicts {spare}, so they count as new classes")
    if old_rows is None and sketch is not None:
        # After an update without a sketch, the sketch lacks the classes that had no new rows.
        old_rows = sketch.rows
        if classes is not None and sketch.labelled:
            old_rows = max(old_rows, old_rows * int(classes.sum()) // len(sketch.classes))
    if old_rows is None:
        notes.append("the number of old rows is unknown, so old and new weigh alike")

    prior = Prior(old_rows and int(old_rows), classes)
    start = Start(working.adapted, working.objective, prior, sketch)
    recipe = Recipe.for_foreign_models(rows, model)
    learned = learn(
        start, rows, recipe, settings, strategy=strategy, check=check, settle=working.silence
    )
    learned.report.notes.extend(notes)
    return working.finished(), learned


def _old_classes(
    working: WorkingCopy, rows: Rows, sketch: Sketch | None, stated: Sequence[int] | None
) -> Tensor:
    outputs = working.old_outputs
    classes = torch.zeros(working.objective.outputs, dtype=torch.bool)
    for source in (stated, sketch.classes if sketch and sketch.labelled else None):
        if source is not None and not (len(source) and 0 <= min(source) <= max(source) < outputs):
            raise RetainError(f"the old classes {list(source)} do not fit {outputs} outputs")
    if stated is None:
        classes[:outputs] = known_classes(working.adapted, outputs, rows, sketch)
    else:
        classes[[int(label) for label in stated]] = True
    return classes


def _require_fitting(sketch: Sketch, rows: Rows) -> None:
    if not isinstance(sketch, Sketch):
        raise RetainError("sketch should come from retain.sketch, an update or Sketch.load")
    if sketch.shape != rows.inputs.shape[1:]:
        raise RetainError(
            f"the sketch's rows have the shape {list(sketch.shape)}, "
            f"and the new rows {list(rows.inputs.shape[1:])}"
        )
    if sketch.labelled and rows.targets.is_floating_point():
        raise RetainError(
            "the sketch has classes but the new targets are values; "
            "give retain.sketch and retain.update the same task"
        )
