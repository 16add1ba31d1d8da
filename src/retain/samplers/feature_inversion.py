"""Where a classifier's old features lay, from its top and the features of other classes.

A row x moves along Σ^¼ ∇ₓ(an old class's logit − the mean old logit), where Σ is the rows'
covariance, until the teacher gives the wanted classes a mean probability of 0.85. For a linear
head, that is a step along Σ^¼ w.
"""

import torch
from torch import Tensor, nn

from retain.core.rows import Rows, draw_evenly
from retain.core.terms import restrict
from retain.samplers.gaussian import Gaussian
from retain.samplers.prior import input_gradients, random_column

_POWER, _RANK, _CONFIDENCE = 0.25, 384, 0.85
_STEP_LENGTH = 0.1  # of the typical distance of a row from the rows' mean
_FEWEST_STEPS, _MOST_STEPS = 3, 40
_BLOCK_ROWS = 512


def invert_features(top: nn.Module, directions: Tensor, known: Tensor, rows: Rows) -> Tensor:
    """Features for each row of `directions`, which weighs the outputs. `known` masks them."""
    gaussian, (low, high) = Gaussian.fit(rows.inputs, _RANK), torch.aminmax(rows.inputs)
    along_axes = gaussian.variances**_POWER
    # Few rows leave most directions unexplored.
    along_columns = min(1, len(gaussian.mean) / len(rows)) * gaussian.column_variances**_POWER
    radius = gaussian.column_variances.sum().sqrt()
    # The mean of very few classes says more about them than about where all classes lie.
    own_part = (gaussian.mean - gaussian.mean.mean()) / len(rows.targets.unique()) ** 2

    def ascend(directions: Tensor) -> Tensor:
        inputs = rows.inputs[draw_evenly(len(rows), len(directions))]
        inputs = inputs - own_part.view_as(inputs[0])
        lengths = _STEP_LENGTH * radius * (0.5 + random_column(inputs))
        for step in range(_MOST_STEPS):
            outputs, gradients = input_gradients(top, inputs, directions)
            confidence = restrict(outputs, known).softmax(1)[directions > 0].mean()
            if step >= _FEWEST_STEPS and confidence >= _CONFIDENCE:
                break
            flat = gradients.flatten(1)
            moves = (flat @ gaussian.axes.T * along_axes) @ gaussian.axes + flat * along_columns
            moves = nn.functional.normalize(moves).view_as(inputs)
            inputs = (inputs + lengths * moves).clamp(low, high)
        return inputs

    return torch.cat([ascend(block) for block in directions.split(_BLOCK_ROWS)])
