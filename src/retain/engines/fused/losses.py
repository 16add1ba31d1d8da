"""One row's loss, as in `terms.row_losses`. Each adds `scale` × its gradient to `errors`."""

import math

import numpy as np
from numpy import ndarray

from retain.core.terms import EXCLUDED_LOGIT
from retain.engines.fused.compiling import inlined


@inlined
def squared_error(
    outputs: ndarray, targets: ndarray, classes: ndarray, errors: ndarray, scale: float
) -> float:
    loss = np.float32(0)
    for unit in range(len(targets)):
        error = (outputs[unit] - targets[unit]) * classes[unit]
        loss += error * error
        errors[unit] += scale * error
    return float(loss) / 2


@inlined
def cross_entropy(
    outputs: ndarray, targets: ndarray, classes: ndarray, errors: ndarray, scale: float
) -> float:
    excluded = np.float32(EXCLUDED_LOGIT)
    top, exponentials, mass, loss = np.float32(-np.inf), 0.0, 0.0, 0.0
    for unit in range(len(targets)):
        top = max(top, outputs[unit] if classes[unit] else excluded)
    for unit in range(len(targets)):
        logit = (outputs[unit] if classes[unit] else excluded) - top
        exponentials += math.exp(logit)
        mass += targets[unit]
        loss -= targets[unit] * logit
    for unit in range(len(targets)):
        if classes[unit]:
            probability = math.exp(outputs[unit] - top) / exponentials
            errors[unit] += scale * (probability * mass - targets[unit])
    return loss + mass * math.log(exponentials)
