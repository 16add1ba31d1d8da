"""Balancing old classes against new ones, without any old rows.

Inferred or noisy features are easier to tell from new rows than real old rows are, so training
favours the new classes. But classes are much alike: a fair model loses about as many new rows to
the old classes as it confuses among equally many new ones. The old logits are raised until it does.
"""

import math

import torch
from torch import Tensor

from retain.core.networks import outputs_of
from retain.core.rows import Rows
from retain.samplers.auto import unsketched_classes
from retain.updating.training import Start

_FEWEST_ROWS = 30
# A few new classes may happen to be unlike each other, and still like some old ones.
_FEW_CLASSES = 0.4
# New classes may be far more like each other than like any old one. They then lead by more.
_LARGEST_OFFSET = 3.0
_FURTHEST = 2.5  # the exponent, since three classes say little about a thousand


def rows_to_balance_on(start: Start, rows: Rows, aside: Tensor) -> Rows | None:
    """The held-out rows of new classes. None if they are too few, or the sketch is exact."""
    if (old := _old_classes(start)) is None:
        return None
    inferred = unsketched_classes(old, start.sketch)
    assert inferred is not None
    is_exact = start.sketch and start.sketch.epsilon is None and not inferred.any()
    scored = rows[aside & ~old[rows.targets]]
    is_enough = len(scored) >= _FEWEST_ROWS and len(scored.targets.unique()) > 1
    return scored if is_enough and not is_exact else None


def fair_offsets(trial: Start, scored: Rows) -> Tensor:
    """What to add to each logit. The share to lose is 1 − a^(ln(K + 1) / ln k) + 0.4 / (k + 1),
    for K old classes and an accuracy of a among k new ones: each doubling costs the same share."""
    old, new = _old_classes(trial), scored.targets.unique()
    assert old is not None
    logits = outputs_of(trial.model, scored.inputs)
    best, answers = logits[:, new].max(1)
    accuracy = float((new[answers] == scored.targets).double().mean())
    doublings = math.log(int(old.sum()) + 1) / math.log(len(new))
    share = 1 - accuracy ** min(doublings, _FURTHEST)
    share = min(share + _FEW_CLASSES / (len(new) + 1), 1.0)
    leads = best - logits[:, old].amax(1)
    return old * leads.quantile(share).clamp(0, _LARGEST_OFFSET)


def _old_classes(start: Start) -> Tensor | None:
    if start.history is None or start.history.classes is None:
        return None
    return torch.isin(torch.arange(start.objective.outputs), torch.tensor(start.history.classes))
