"""The update of any trained network, for Python and the commands alike."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from retain.core.errors import RetainError
from retain.core.rows import Rows
from retain.reporting.update import Report
from retain.sketching import Sketch
from retain.strategies.base import Strategy
from retain.training.history import History
from retain.updating.learning import learn
from retain.updating.recipe import Recipe
from retain.updating.settings import UpdateSettings
from retain.updating.training import Start
from retain.updating.working_copy import WorkingCopy


@dataclass(frozen=True)
class Update:
    """What `retain.update` returns."""

    model: Any  # a trained copy in evaluation mode, or a refitted estimator
    history: History
    report: Report  # its scores and notes; print it
    objection: str | None = None  # why a module's update looks ruined, if it does

    @property
    def sketch(self) -> Sketch:
        """A sketch of the old data and the new, with the history: pass it to the next update."""
        return self.history.as_sketch()


def update_network(
    working: WorkingCopy,
    history: History,
    rows: Rows,
    settings: UpdateSettings,
    *,
    check: Rows | None = None,
    strategy: Strategy | None = None,
    force: bool = True,
    is_top: bool = False,
) -> Update:
    """Train a working copy that was made for `rows`."""
    history = checked_history(history, working, rows)
    working.silence(history.classes)  # from far below, a spare output would take long to climb
    start = Start(working.adapted, working.objective, history, is_top=is_top)
    recipe = Recipe.for_pretrained(rows, working.network)
    if is_top:
        sketched = history.sketch.classes if history.sketch else []
        recipe = Recipe.for_tops(
            rows, working.network, 2 * len(sketched) >= len(history.classes or ())
        )
    # A model that came on a GPU takes no other.
    with torch.cuda.device(working.device if working.device.type == "cuda" else -1):
        learned = learn(
            start,
            rows,
            recipe,
            settings,
            strategy=strategy,
            check=check,
            settle=working.silence,
            force=force,
        )
    return Update(working.finished(), learned.history, learned.report, learned.objection)


def checked_history(history: History, working: WorkingCopy, rows: Rows) -> History:
    """With the classes filled in: an output is learned unless the history says otherwise."""
    sketch = history.sketch
    if history.rows is not None and history.rows < 1:
        raise RetainError("the number of old rows should be a positive integer")
    if sketch is not None and sketch.shape != rows.inputs.shape[1:]:
        raise RetainError(
            f"the sketch's rows have the shape {list(sketch.shape)}, "
            f"and the new rows {list(rows.inputs.shape[1:])}"
        )
    if working.objective.classes is None:
        if sketch is not None and sketch.labelled:
            raise RetainError(
                "the sketch has classes but the new targets are values; "
                "give retain.sketch and retain.update the same task"
            )
        return history
    outputs = range(working.old_outputs)
    for classes in (history.classes, sketch.classes if sketch and sketch.labelled else None):
        if classes is not None and not (classes and set(classes) <= set(outputs)):
            raise RetainError(f"the old classes {list(classes)} do not fit {len(outputs)} outputs")
    return replace(history, classes=history.classes or tuple(outputs))
