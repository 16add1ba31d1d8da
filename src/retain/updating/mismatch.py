"""Refusing new rows that were numbered or scaled otherwise than those the model learned."""

import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.core.networks import outputs_of
from retain.core.rows import Rows
from retain.training.history import History
from retain.updating.encoding import Encoding
from retain.updating.working_copy import WorkingCopy

_EVIDENCE_ROWS = 1024
_FAR_SCALE = 30  # drift seldom comes near this, and pixels as bytes or as fractions differ by 255
_ABSURD_LOGITS = 500  # from the lowest to the highest
_INSIST = "or pass force=True if this is meant"


def refuse_mismatch(working: WorkingCopy, rows: Rows, history: History) -> None:
    rows = rows[:: 1 + len(rows) // _EVIDENCE_ROWS]
    sketch, outputs = history.sketch, working.old_outputs
    if sketch is not None and sketch.shape == rows.inputs.shape[1:]:
        ratio = sketch.scale_ratio(rows.inputs)
        if max(ratio, 1 / ratio) > _FAR_SCALE:
            raise RetainError(
                f"the new rows are {ratio:.3g} times the size of the sketch's; "
                f"scale them as the old rows were (such as by 1/255), {_INSIST}"
            )
    if rows.targets.is_floating_point():
        return
    logits = outputs_of(working.adapted, rows.inputs)[:, :outputs]
    if _count_from_one(rows.targets, logits.argmax(1), outputs):
        raise RetainError(
            "the model answers one less than most labels, so they seem to count from 1; "
            f"number the classes from 0, as the model's outputs are, {_INSIST}"
        )


def refuse_unscaled_bytes(encoding: Encoding, is_classifier: bool) -> None:
    """A model that expects bytes gives sane logits for them, and takes x / 255 for all black."""
    inputs = encoding.probe.inputs if encoding.probe else None
    if not isinstance(inputs, Tensor) or (inputs.dtype == torch.int64 and encoding.cut):
        return
    values = inputs.float()
    if not torch.equal(values, values.round().clamp(0, 255)) or values.max() < _FAR_SCALE:
        return
    given, scaled = (
        encoding.probe_outputs(scale).reshape(len(inputs), -1) for scale in (1, 1 / 255)
    )
    is_absurd = is_classifier and (given.amax(1) - given.amin(1)).median() > _ABSURD_LOGITS
    # Normalisation keeps the logits sane whatever the scale of an image.
    sees_fractions = scaled.std(0).mean() > 0.5 * given.std(0).mean()
    differs = (given - scaled).abs().mean() > 0.1 * given.std(0).mean()
    if is_absurd or (inputs.ndim == 4 and sees_fractions and differs):
        raise RetainError(
            "the new rows are bytes from 0 to 255, and the model seems to expect smaller values; "
            f"scale them as the old rows were (such as by 1/255), {_INSIST}"
        )


def _count_from_one(labels: Tensor, answers: Tensor, outputs: int) -> bool:
    classes = labels[labels <= outputs].unique().tolist()
    is_enough = len(classes) > 2 or classes == [outputs - 1, outputs]  # fewer could be chance
    shifted = sum(int(answers[labels == c].mode().values) == c - 1 for c in classes)
    return is_enough and classes[0] > 0 and 3 * shifted > 2 * len(classes)
