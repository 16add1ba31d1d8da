"""The update of a model that was trained elsewhere."""

from collections.abc import Sequence
from numbers import Integral

from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor, nn

from retain.errors import RetainError
from retain.rows import Rows
from retain.scenario import Prior
from retain.sketching import Sketch
from retain.strategies.base import Strategy
from retain.updating.foreign import WorkingCopy
from retain.updating.learning import Learned, learn
from retain.updating.recipe import Recipe
from retain.updating.settings import Settings
from retain.updating.training import Start

_EVIDENCE_SAMPLES = 1024


@isolate_rng()
def update_copy(
    model: nn.Module,
    rows: Rows,
    settings: Settings,
    *,
    sketch: Sketch | None = None,
    check: Rows | None = None,
    old_rows: int | None = None,
    old_classes: Sequence[int] | None = None,
    strategy: Strategy | None = None,
) -> tuple[nn.Module, Learned]:
    if old_rows is not None and not (isinstance(old_rows, Integral) and old_rows > 0):
        raise RetainError(f"the number of old rows should be a positive integer, not {old_rows}")
    if old_classes is not None:
        old_classes = [int(label) for label in old_classes]
    if sketch is not None:
        _require_fitting(sketch, rows)
        old_rows = old_rows or sketch.rows
    working = WorkingCopy(model, rows)
    stated = sketch.classes if old_classes is None and sketch and sketch.labelled else old_classes
    classes = working.learned_classes(rows, stated)
    if classes is not None and sketch is not None and old_classes is None:
        # The sketch may be of a sample that missed a class, or have no labels.
        classes |= working.predicted_classes(sketch.sample(_EVIDENCE_SAMPLES, seed=0).cpu())
    start = Start(working.adapted, working.objective, Prior(old_rows, classes), sketch)
    recipe = Recipe.for_foreign_models(len(rows))
    learned = learn(
        start, rows, recipe, settings, strategy=strategy, check=check, settle=working.silence
    )
    if stated is None and classes is not None:
        learned.report.notes.extend(_guessed(classes[: working.old_outputs]))
    if old_rows is None:
        learned.report.notes.append("the number of old rows is unknown: old and new weigh alike")
    return working.finished(), learned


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


def _guessed(learned: Tensor) -> list[str]:
    spare = (~learned).nonzero()[:, 0].tolist()
    return (
        [f"classes {spare} are taken as new, since the model never predicts them"] if spare else []
    )
