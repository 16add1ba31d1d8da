"""One class's model: a mixture of low-rank Gaussians in a shared subspace, cut at the range."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import torch
from torch import Tensor

from retain.sketching.columns import Columns
from retain.sketching.storage import Tensors, dequantise, read, require

CHUNK_ROWS = 4096
NOISE_POOL = 16384
MOMENT_SAMPLES = 1024
DROWNED = 3


class Mixture:
    """Draws rows as `snap(centre + gain · (code @ basis + noise · ε))`, in unit coordinates.

    The code comes from component k, chosen in proportion to its rows:
    `code = means[k] + ε′ @ factors[k] + spreads[k] · ε″`, with every ε standard normal.
    """

    def __init__(self, stored: Mapping[str, Tensor]) -> None:
        self.stored: Tensors = {name: tensor.contiguous() for name, tensor in stored.items()}
        self.columns = Columns.from_tensors(stored)
        width = self.columns.width
        self.rows = int(read(stored, "rows"))
        self.sizes = read(stored, "sizes", None).float()
        require(self.rows > 0 and bool((self.sizes > 0).all()), "a row count is not positive")

        gain = read(stored, "gain", width).float()
        self.centre = read(stored, "centre", width).float()
        self.noise = dequantise(stored, "noise", width) * gain
        self.basis = dequantise(stored, "basis", None, width) * gain
        components, dimensions = len(self.sizes), len(self.basis)
        self.means = dequantise(stored, "means", components, dimensions)
        self.spreads = dequantise(stored, "spreads", components, dimensions)
        self.factors = dequantise(stored, "factors", components, None, dimensions)

        # Only a private fit has these: the noise in each column's mean, as a standard deviation,
        # and whether the rows' scale showed through the noise at all.
        self.error = read(stored, "error", width).float() if "error" in stored else None
        self.is_found = self.error is None or bool(read(stored, "is_found"))

    @cached_property
    def relative_error(self) -> float:
        """The noise in the mean, over the spread of the rows."""
        if self.error is None:
            return 0.0
        return float((self.variance / self.error.square().clamp_min(1e-30)).mean().rsqrt())

    @property
    def is_drowned(self) -> bool:
        return not self.is_found or self.relative_error > DROWNED

    @cached_property
    def mean(self) -> Tensor:
        return self._moments[0]

    @cached_property
    def variance(self) -> Tensor:
        return self._moments[1]

    def rescaled(self, scale: Tensor, shift: Tensor) -> "Mixture":
        """The mixture of `scale · row + shift`, for a positive scale."""
        low, high = (bound * scale + shift for bound in (self.columns.low, self.columns.high))
        error = {} if self.error is None else {"error": self.error * scale}
        return Mixture(self.stored | Columns(low, high, self.columns.group).tensors() | error)

    def code_moments(self) -> tuple[Tensor, Tensor]:
        """The mean and covariance of the codes, over all components."""
        shares = self.sizes / self.sizes.sum()
        code = shares @ self.means
        spread = torch.cat([(self.means - code)[:, None], self.factors], 1)
        spread = (spread * shares.sqrt()[:, None, None]).flatten(0, 1)
        return code, spread.T @ spread + (shares @ self.spreads.square()).diag()

    @cached_property
    def _moments(self) -> tuple[Tensor, Tensor]:
        """Each column's mean and variance, in the rows' own units."""
        code, covariance = self.code_moments()
        variance = (covariance @ self.basis * self.basis).sum(0) + self.noise.square()
        mean = self.centre + code @ self.basis
        if self.columns.cuts(mean, variance.sqrt()):  # no closed form
            drawn = self.sample(MOMENT_SAMPLES, torch.Generator().manual_seed(0))
            return drawn.mean(0), drawn.var(0)
        return self.columns.from_unit(mean), variance * self.columns.span.square()

    def sample(self, count: int, generator: torch.Generator | None) -> Tensor:
        rows = torch.empty(count, self.columns.width)
        for chunk in rows.split(CHUNK_ROWS) if count else ():
            chunk[:] = self.columns.from_unit(self.columns.snap(self.latent(len(chunk), generator)))
        return rows

    def latent(self, count: int, generator: torch.Generator | None) -> Tensor:
        """Rows in unit coordinates before they are made valid, ordered by component."""
        counts = apportion(count, self.sizes, generator)
        component = torch.repeat_interleave(counts)
        place = torch.arange(count) - (counts.cumsum(0) - counts)[component]
        components, rank, dimensions = self.factors.shape
        # One padded batched product is far faster than gathering a factor for each row.
        draws = torch.zeros(components, int(counts.max()), rank)
        draws[component, place] = normal_rows(count, rank, generator)
        codes = torch.bmm(draws, self.factors)[component, place] + self.means[component]
        codes.addcmul_(self.spreads[component], normal_rows(count, dimensions, generator))
        return torch.addmm(self.centre, codes, self.basis).add_(self.remainder(count, generator))

    def remainder(self, count: int, generator: torch.Generator | None) -> Tensor:
        """The variation that the subspace leaves out."""
        return normal_rows(count, len(self.noise), generator).mul_(self.noise)

    def component_means(self) -> Tensor:
        return self.columns.from_unit((self.centre + self.means @ self.basis).clamp(0, 1))


def padded(rows: Tensor, width: int, value: float = 0) -> Tensor:
    """With the columns that a table has gained since these rows were sketched."""
    return torch.nn.functional.pad(rows, (0, width - rows.shape[-1]), value=value)


def noise_units(mixtures: Iterable[Mixture], width: int) -> Tensor:
    """The columns' units in which these mixtures' privacy noise is alike in all."""
    errors = [m.error / m.error.median() for m in mixtures if m.error is not None]
    units = torch.stack([padded(error, width, 1) for error in errors or [torch.ones(1)]]).mean(0)
    return torch.where(units.isfinite() & (units > 0), units, 1)


def apportion(count: int, weights: Tensor, generator: torch.Generator | None) -> Tensor:
    """Split a count by weight. Each share is right on average and never off by more than one."""
    edges = weights.double().cumsum(0)
    edges = (edges / edges[-1] * count + torch.rand((), generator=generator)).long()
    return edges.diff(prepend=edges.new_zeros(1))


def normal_rows(count: int, width: int, generator: torch.Generator | None) -> Tensor:
    """Standard normal rows. Wide ones are windows on one pool, as fresh draws would cost more
    than all the rest of sampling."""
    if width <= 64 or count * width <= NOISE_POOL:
        return torch.randn(count, width, generator=generator)
    windows = torch.randn(NOISE_POOL + width, generator=generator).unfold(0, width, 1)
    return windows.index_select(0, torch.randint(NOISE_POOL, (count,), generator=generator))
