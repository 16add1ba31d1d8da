"""A broad distribution around the new inputs, and inversions of a network within it."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from retain.core.rows import draw_evenly
from retain.samplers.gaussian import Gaussian

_FITTED_ROWS = 4096
_WIDTH = 1.5  # of the prior, in the new inputs' standard deviations
_NOISE = 0.1  # in each column's standard deviations; with more, the climb finds speckle
_INVERSIONS = 4096
_STEPS = 20
_STEP_LENGTHS = (0.25, 0.8)  # in standard deviations
_BLOCK_ROWS = 256


class InputPrior:
    """A Gaussian that is wider than the new inputs, cut off at their lowest and highest value.

    Independent noise in each column lets it leave their principal subspace. `floor` is a variance
    added to every column, so that those which are constant in the new inputs can move too.
    """

    def __init__(self, inputs: Tensor, floor: float = 0.0) -> None:
        rows = inputs[draw_evenly(len(inputs), _FITTED_ROWS)]
        if rows.ndim == 4:  # images of other things are unlike these, but as smooth
            rows[::2] = _warped(rows[::2])
        gaussian = Gaussian.fit(rows)
        self.shape = inputs.shape[1:]
        self.low, self.high = torch.aminmax(inputs)
        self.mean = gaussian.mean
        self.factors = gaussian.variances.sqrt()[:, None] * gaussian.axes
        self.noise = _NOISE * (gaussian.column_variances + floor).sqrt()

    def sample(self, count: int) -> Tensor:
        amounts = self.mean.new_empty(count, len(self.factors)).normal_(std=_WIDTH)
        rows = self.mean.new_empty(count, len(self.mean)).normal_().mul_(self.noise)
        return self._bounded(rows.add_(self.mean).addmm_(amounts, self.factors))

    def near(self, anchors: Tensor, count: int) -> Tensor:
        """Points between an anchor and a sample, most of them close to the anchor."""
        if len(anchors) != count:
            anchors = anchors[draw_evenly(len(anchors), count)]
        return anchors.lerp(self.sample(count), random_column(anchors).square())

    def invert(self, model: nn.Module, directions: Tensor) -> Tensor:
        """Move samples uphill on the model's outputs, each weighted by its row of `directions`."""
        return torch.cat([self._ascend(model, part) for part in directions.split(_BLOCK_ROWS)])

    def _ascend(self, model: nn.Module, directions: Tensor) -> Tensor:
        inputs = self.sample(len(directions))
        # How far away the old inputs lay is unknown, so each row goes its own distance.
        lengths = random_column(inputs).uniform_(*_STEP_LENGTHS)
        for _ in range(_STEPS):
            gradients = input_gradients(model, inputs, directions)[1]
            inputs = self._bounded(inputs + lengths * self._step_along(gradients))
        return inputs

    def _step_along(self, gradients: Tensor) -> Tensor:
        """Σg / √(gᵀΣg): the step of one standard deviation that gains the most."""
        gradients = gradients.flatten(1)
        steps = gradients @ self.factors.T @ self.factors + gradients * self.noise.square()
        gains = (steps * gradients).sum(1, keepdim=True)
        return torch.where(gains > 0, steps * gains.rsqrt(), 0).view(-1, *self.shape)

    def _bounded(self, rows: Tensor) -> Tensor:
        return rows.clamp(self.low, self.high).view(-1, *self.shape)


def _warped(images: Tensor) -> Tensor:
    """Each image turned, stretched and shifted at random."""
    angles = images.new_empty(len(images)).uniform_(-torch.pi, torch.pi)
    turns = torch.stack([angles.cos(), -angles.sin(), angles.sin(), angles.cos()], 1).view(-1, 2, 2)
    stretches = images.new_empty(len(images), 2, 1).uniform_(-0.3, 0.3).exp()
    shifts = torch.empty_like(stretches).uniform_(-0.2, 0.2)
    maps = torch.cat([turns * stretches, shifts], 2)
    grid = nn.functional.affine_grid(maps, list(images.shape), align_corners=False)
    return nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


@torch.enable_grad()
def input_gradients(model: nn.Module, inputs: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """The outputs, and for each row the gradient of its outputs weighted by `directions`."""
    probe = inputs.detach().requires_grad_()
    # cuDNN's recurrent layers have no gradient in evaluation mode.
    recurrent = any(isinstance(layer, nn.RNNBase) for layer in model.modules())
    with torch.backends.cudnn.flags(enabled=False) if recurrent else nullcontext():
        outputs = model(probe.clone())  # the model may change its input in place
    if not outputs.requires_grad:  # it rounds its inputs, as an embedding of codes does
        return outputs, torch.zeros_like(inputs)
    (gradients,) = torch.autograd.grad(outputs, probe, directions, materialize_grads=True)
    return outputs.detach(), gradients


def labels_to_invert(classes: Tensor) -> Tensor:
    labels = classes.nonzero()[:, 0]
    return labels[draw_evenly(len(labels), _INVERSIONS)]


def random_column(rows: Tensor) -> Tensor:
    """One uniform number for each row, shaped to broadcast over it."""
    return rows.new_empty(len(rows), *[1] * (rows.ndim - 1)).uniform_()
