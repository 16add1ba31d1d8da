"""Adds rows or another sketch to a sketch, and keeps account of its guarantee."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import torch

from retain.core.errors import RetainError
from retain.sketching.accounting import Accountant, noise_multiplier
from retain.sketching.file_format import overhead_bytes
from retain.sketching.mixture import Mixture, padded
from retain.sketching.pooling import fit_exact, joined
from retain.sketching.private import fit_private
from retain.sketching.reservoir import Reservoir, row_limit

if TYPE_CHECKING:
    from retain.sketching.sketch import Sketch


def class_budget(sketch: Sketch) -> int:
    return sketch.bytes_per_class - overhead_bytes(sketch)


def with_rows(sketch: Sketch, rows: Reservoir, epsilon: float | None, seed: int) -> Sketch:
    generator, budget = torch.Generator().manual_seed(seed), class_budget(sketch)
    if epsilon is None:
        mixtures = fit_exact(rows.drain(), sketch.mixtures, budget, generator)
        return replace(_having(sketch, mixtures), epsilon=None, unprotected_rows=0)
    old, accountant = _noised(sketch, epsilon, seed), Accountant(noise_multiplier(epsilon))
    mixtures = fit_private(rows.drain(), old.mixtures, accountant, budget, generator)
    new = replace(old, mixtures=mixtures, epsilon=float(epsilon), unprotected_rows=0)
    return with_sketch(old, new, seed)


def with_sketch(first: Sketch, second: Sketch, seed: int) -> Sketch:
    """Each row is in only one of the two, so the weaker guarantee holds for all."""
    if (first.shape, first.labelled) != (second.shape, second.labelled):
        raise RetainError(
            "Two sketches merge only if their shapes agree, and both or neither have labels."
        )
    if first.metadata.get("encoder") != second.metadata.get("encoder"):
        raise RetainError("These sketches were made with different encoders.")
    epsilon = max(first.epsilon or 0, second.epsilon or 0) or None
    if epsilon is not None:
        first, second = _noised(first, epsilon, seed), _noised(second, epsilon, seed)
    generator, mixtures = torch.Generator().manual_seed(seed), dict(second.mixtures)
    for label in sorted(first.mixtures.keys() & mixtures.keys()):
        parts = [first.mixtures[label], mixtures[label]]
        mixtures[label] = joined(parts, first.width, class_budget(first), generator)
    return replace(
        _having(first, mixtures),
        metadata={**second.metadata, **first.metadata},
        epsilon=epsilon,
        unprotected_rows=first.unprotected_rows + second.unprotected_rows,
    )


def _noised(sketch: Sketch, epsilon: float, seed: int) -> Sketch:
    """An exact sketch's samples go through the private fitter, since its rows are gone.

    That hides what stands out, but is no guarantee: one old row moves every sample.
    """
    if sketch.epsilon is not None or not sketch.mixtures:
        return replace(sketch, epsilon=sketch.epsilon or float(epsilon))
    generator, samples = torch.Generator().manual_seed(seed), Reservoir(sketch.width, None)
    limit = row_limit(sketch.width, len(sketch.mixtures))
    for label, mixture in sketch.mixtures.items():
        drawn = mixture.sample(min(mixture.rows, limit), generator)
        samples.add(padded(drawn, sketch.width), torch.full((len(drawn),), label))
    noised = with_rows(replace(sketch, mixtures={}), samples, epsilon, seed)
    mixtures = {
        label: Mixture(mixture.stored | {"rows": sketch.mixtures[label].stored["rows"]})
        for label, mixture in noised.mixtures.items()
    }
    return replace(noised, mixtures=mixtures, unprotected_rows=sketch.rows)


def _having(sketch: Sketch, mixtures: Mapping[int, Mixture]) -> Sketch:
    return replace(sketch, mixtures=dict(sorted({**sketch.mixtures, **mixtures}.items())))
