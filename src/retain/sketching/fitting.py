"""Fits one class's mixture to weighted rows, within a byte budget."""

import torch
from torch import Tensor

from retain.sketching.budget import FEWEST_ROWS, Allocation, allocate, safe_rank
from retain.sketching.clustering import cluster
from retain.sketching.columns import Columns
from retain.sketching.mixture import Mixture
from retain.sketching.storage import Tensors, dequantise, quantise
from retain.sketching.subspace import fit_subspace

CALIBRATION_ROUNDS = 20
CALIBRATION_VALUES = 2**20


def fit_mixture(
    points: Tensor,
    weights: Tensor,
    *,
    rows: int,
    columns: Columns,
    budget: int,
    generator: torch.Generator,
) -> Mixture:
    """Fit a class of `rows` rows. Each point counts as its weight in rows, which is at most 1."""
    total = round(float(weights.double().sum()))
    sizes = allocate(budget, columns, total)
    unit, shares = columns.to_unit(points), weights / weights.sum()
    filled, basis = fit_subspace(unit, shares, sizes.dimensions, generator)
    centre = shares @ filled
    centred = filled - centre

    # Each basis vector carries its direction's deviation, so all codes round equally well.
    deviations, axes = _principal_axes(centred @ basis.T, shares)
    kept = max(1, int((deviations > 1e-5 * deviations[0]).sum()))
    stored = quantise("basis", (deviations[:, None] * axes @ basis)[:kept], sizes.basis_bits)
    basis = dequantise(stored, "basis", kept, columns.width)
    # Codes are solved against the rounded basis, which makes up for much of the rounding.
    codes = centred @ torch.linalg.pinv(basis.double(), rtol=1e-7).float()
    residual = torch.addmm(centred, codes, basis, alpha=-1)

    stored |= _fit_components(codes, deviations[:kept].clamp_min(1e-12), weights, sizes, generator)
    stored |= quantise("noise", (shares @ residual.square_()).sqrt(), 8)
    stored |= columns.tensors()
    stored |= {"rows": torch.tensor(rows), "centre": centre, "gain": torch.ones_like(centre)}
    return Mixture(stored | _calibrate(Mixture(stored), unit, shares, generator))


def _principal_axes(centred: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Standard deviations in falling order, and the axis of each as a row."""
    scaled = centred.double() * shares.double().sqrt()[:, None]
    variances, axes = torch.linalg.eigh(scaled.T @ scaled)
    return variances.flip(0).clamp_min(0).sqrt().float(), axes.T.flip(0).float()


def _fit_components(
    codes: Tensor, scales: Tensor, weights: Tensor, sizes: Allocation, generator: torch.Generator
) -> Tensors:
    """Cluster the codes, and describe each cluster. `scales` turn codes into distances."""
    points, dimensions = codes * scales, len(scales)
    clusters = cluster(points, weights, sizes.components, FEWEST_ROWS, generator)
    counts = clusters.bincount(weights)
    means, variances = torch.zeros(2, len(counts), dimensions)
    factors = torch.zeros(len(counts), min(sizes.rank, dimensions), dimensions)
    for index, count in enumerate(counts):
        members = clusters == index
        shares = weights[members] / count
        means[index] = shares @ codes[members]
        centred = codes[members] - means[index]
        variances[index] = shares @ centred.square()
        deviations, axes = _principal_axes(centred * scales, shares)
        rank = min(sizes.rank, safe_rank(float(count), dimensions))
        factors[index, :rank] = (deviations[:, None] * axes / scales)[:rank]

    stored = quantise("factors", factors, sizes.factor_bits)
    explained = dequantise(stored, "factors", *factors.shape).square().sum(1)
    stored |= quantise("spreads", (variances - explained).clamp_min(0).sqrt(), 8)
    return stored | quantise("means", means, 8) | {"sizes": counts}


def _calibrate(draft: Mixture, unit: Tensor, shares: Tensor, generator: torch.Generator) -> Tensors:
    """A centre and a gain for each column, so that samples have the rows' means and deviations.

    Cutting at the range shrinks a column, and rounding to 0 or 1 loses rare categories.
    Uncorrected, both errors would compound with every merge.
    """
    mean = shares @ unit
    deviation = (shares @ (unit - mean).square_()).sqrt()
    count = min(max(CALIBRATION_VALUES // len(mean), 512), 16384)
    latent = draft.latent(count, generator)
    is_flag = draft.columns.group != 0
    # Flags are scaled about 0 and never shifted, so a category that is absent stays absent.
    pivot = mean.masked_fill(is_flag, 0)
    latent -= pivot
    shift, gain = torch.zeros_like(mean), torch.ones_like(mean)
    for step in 0.8 ** torch.arange(CALIBRATION_ROUNDS):
        drawn = draft.columns.snap(torch.addcmul(pivot + shift, latent, gain))
        drawn_mean = drawn.mean(0)
        drawn_deviation = drawn.sub_(drawn_mean).square_().mean(0).sqrt()
        odds = mean.logit(0.5 / count) - drawn_mean.logit(0.5 / count)
        spread = ((deviation + 1e-6) / (drawn_deviation + 1e-6)).log()
        gain *= torch.where(is_flag, odds / 2, spread).clamp(-step / 2, step / 2).exp()
        shift += (1.5 * (mean - drawn_mean)).masked_fill(is_flag, 0)
    centre = pivot + shift + gain * (draft.centre - pivot)
    return {"centre": centre.half(), "gain": gain.half()}
