"""Fits one class's mixture to weighted rows, within a byte budget."""

import torch
from torch import Tensor

from retain.sketching.budget import FEWEST_ROWS, MOST_DIMENSIONS, Allocation, allocate, safe_rank
from retain.sketching.clustering import cluster
from retain.sketching.columns import Columns
from retain.sketching.mixture import Mixture
from retain.sketching.storage import Tensors, dequantise, quantise, total_bytes
from retain.sketching.subspace import fit_subspace

WIDE = 128
# The most that each round may change the log of a column's gain.
CALIBRATION_STEPS = 0.8 ** torch.arange(20) / 2
PRIVATE_CALIBRATION_STEPS = 0.7 ** torch.arange(8) * 0.75
CALIBRATION_VALUES = 2**20


def fit_mixture(
    points: Tensor,
    weights: Tensor,
    *,
    rows: int,
    columns: Columns,
    budget: int,
    generator: torch.Generator,
    most_dimensions: int = MOST_DIMENSIONS,
    most_components: int | None = None,
    extra: Tensors | None = None,
) -> Mixture:
    """Fit a class of `rows` rows. Each point counts as its weight in rows, which is at most 1.

    `extra` is stored with the mixture, within the budget.
    """
    extra = extra or {}
    total = round(float(weights.double().sum()))
    sizes = allocate(budget, columns, total, most_dimensions, total_bytes(extra), most_components)
    unit, shares = columns.to_unit(points), weights / weights.sum()
    filled, basis = fit_subspace(unit, shares, sizes.dimensions, generator)
    centre = shares @ filled
    centred = filled - centre

    # Each basis vector carries its direction's deviation, so all codes round equally well.
    deviations, axes = principal_axes(_covariance(centred @ basis.T, shares))
    kept = max(1, int((deviations > 1e-5 * deviations[0]).sum()))
    stored = quantise("basis", (deviations[:, None] * axes @ basis)[:kept], sizes.basis_bits)
    basis = dequantise(stored, "basis", kept, columns.width)
    # Codes are solved against the rounded basis, which makes up for much of the rounding.
    codes = centred @ torch.linalg.pinv(basis.double(), rtol=1e-7).float()
    residual = torch.addmm(centred, codes, basis, alpha=-1)

    stored |= _fit_components(codes, deviations[:kept].clamp_min(1e-12), weights, sizes, generator)
    stored |= quantise("noise", (shares @ residual.square_()).sqrt(), 8)
    stored |= columns.tensors() | extra
    stored |= {"rows": torch.tensor(rows), "centre": centre, "gain": torch.ones_like(centre)}
    mean = shares @ unit
    deviation = (shares @ (unit - mean).square_()).sqrt()
    return calibrated(Mixture(stored), mean, deviation, generator)


def principal_axes(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Standard deviations in falling order, and the axis of each as a row."""
    variances, axes = torch.linalg.eigh(covariance)
    return variances.flip(-1).clamp_min(0).sqrt().float(), axes.mT.flip(-2).float()


def _covariance(centred: Tensor, shares: Tensor) -> Tensor:
    scaled = centred.double() * shares.double().sqrt()[:, None]
    return scaled.T @ scaled


def _fit_components(
    codes: Tensor, scales: Tensor, weights: Tensor, sizes: Allocation, generator: torch.Generator
) -> Tensors:
    """Cluster the codes, and describe each cluster. `scales` turn codes into distances."""
    clusters = cluster(codes * scales, weights, sizes.components, FEWEST_ROWS, generator)
    counts = clusters.bincount(weights)
    means, covariances = [], []
    for index, count in enumerate(counts):
        members = clusters == index
        shares = weights[members] / count
        means.append(shares @ codes[members])
        covariances.append(_covariance((codes[members] - means[-1]) * scales, shares))
    return stored_components(counts, torch.stack(means), torch.stack(covariances), scales, sizes)


def stored_components(
    counts: Tensor, means: Tensor, covariances: Tensor, scales: Tensor, sizes: Allocation
) -> Tensors:
    """Round each cluster's mean code, and the covariance of its codes times `scales`."""
    deviations, axes = principal_axes(covariances)
    factors = deviations[..., None] * axes / scales
    variances = factors.square().sum(1)
    factors = factors[:, : sizes.rank]
    for factor, count in zip(factors, counts.tolist(), strict=True):
        factor[safe_rank(count, len(scales)) :] = 0
    stored = quantise("factors", factors, sizes.factor_bits)
    explained = dequantise(stored, "factors", *factors.shape).square().sum(1)
    stored |= quantise("spreads", (variances - explained).clamp_min(0).sqrt(), 8)
    return stored | quantise("means", means, 8) | {"sizes": counts}


def calibrated(
    draft: Mixture, mean: Tensor, deviation: Tensor, generator: torch.Generator
) -> Mixture:
    """With a centre and a gain that give each column this mean and deviation, in unit coordinates.

    Cutting at the range shrinks a column, and rounding to 0 or 1 loses rare categories.
    Uncorrected, both errors would compound with every merge.
    """
    is_private, is_wide = draft.error is not None, len(mean) > WIDE
    if (is_wide or is_private) and not draft.columns.cuts(mean, deviation, 0.05 * is_wide):
        return Mixture(
            draft.stored | {name: draft.stored[name].half() for name in ("centre", "gain")}
        )
    is_flag = draft.columns.group != 0
    count = min(max(CALIBRATION_VALUES // len(mean), 512), max(8 * draft.rows, 2048), 16384)
    steps = CALIBRATION_STEPS
    if is_private:  # no need to be more exact than the noise
        count, steps = min(count, max(2 * draft.rows, 512), 4096), PRIVATE_CALIBRATION_STEPS
    latent = draft.latent(count, generator)
    # Flags are scaled about 0 and never shifted, so a category that is absent stays absent.
    pivot = mean.masked_fill(is_flag, 0)
    # Taking out the draws' own chance mean is worth several times as many draws.
    latent += draft.centre + draft.code_moments()[0] @ draft.basis - latent.mean(0) - pivot
    shift, gain = torch.zeros_like(mean), torch.ones_like(mean)
    for step in steps:
        drawn = draft.columns.snap(torch.addcmul(pivot + shift, latent, gain))
        drawn_mean = drawn.mean(0)
        inside = (drawn * (1 - drawn)).sign_().mean(0)  # a shift moves only these values
        drawn_deviation = drawn.sub_(drawn_mean).square_().mean(0).sqrt()
        odds = mean.logit(0.5 / count) - drawn_mean.logit(0.5 / count)
        spread = ((deviation + 1e-6) / (drawn_deviation + 1e-6)).log()
        gain *= torch.where(is_flag, odds / 2, spread).clamp(-step, step).exp()
        shift += ((mean - drawn_mean) / inside.clamp_min(0.05)).masked_fill(is_flag, 0)
    centre = pivot + shift + gain * (draft.centre - pivot)
    return Mixture(draft.stored | {"centre": centre.half(), "gain": gain.half()})
