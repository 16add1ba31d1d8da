"""Fits a class to its new rows and to samples of the mixtures that stand in for its old ones."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from retain.sketching.budget import FEWEST_ROWS
from retain.sketching.columns import Columns
from retain.sketching.fitting import fit_mixture
from retain.sketching.mixture import Mixture, padded
from retain.sketching.reservoir import MOST_ROWS, ClassSample

MOST_JOINED_POINTS = 8192
MOST_POINT_VALUES = 2**23


def fit_exact(
    samples: Mapping[int, ClassSample],
    old: Mapping[int, Mixture],
    budget: int,
    generator: torch.Generator,
) -> dict[int, Mixture]:
    """A mixture for each class that has new rows, of those and of its old rows."""
    tables = [sample.rows for sample in samples.values()]
    pool = _Pool(
        samples, old, _columns(tables, old.values(), tables[0].shape[1], generator), generator
    )
    return {label: pool.fit(label, budget) for label in samples}


def joined(
    parts: Sequence[Mixture], width: int, budget: int, generator: torch.Generator
) -> Mixture:
    """One mixture for the rows of all these. It reads no row, so it costs no privacy."""
    rows = sum(part.rows for part in parts)
    is_private = all(part.error is not None for part in parts)
    count = min(_point_limit(width), MOST_JOINED_POINTS, max(8 * rows, 2048))
    count //= 2 if is_private else 1  # the noise is larger than the samples' chance
    counts = [math.ceil(count * part.rows / rows) for part in parts]
    points = [
        padded(part.sample(n, generator), width) for part, n in zip(parts, counts, strict=True)
    ]
    weights = [
        torch.full((n,), min(1, count / rows) * part.rows / n)
        for part, n in zip(parts, counts, strict=True)
    ]
    extra = {}
    if is_private:
        errors = [
            padded(part.error, width, float(part.error.median())) * part.rows / rows
            for part in parts
            if part.error is not None
        ]
        largest = max(parts, key=lambda part: part.rows)
        extra = {
            "error": torch.stack(errors).norm(dim=0),
            "is_found": torch.tensor(largest.is_found),
        }
    return fit_mixture(
        torch.cat(points),
        torch.cat(weights),
        rows=rows,
        columns=_columns([], parts, width, generator),
        budget=budget,
        generator=generator,
        # Any more than the parts have would describe only the chance of these samples.
        most_dimensions=sum(len(part.basis) + 1 for part in parts),
        most_components=sum(len(part.sizes) for part in parts),
        extra=extra,
    )


def _point_limit(width: int) -> int:
    return max(256, min(MOST_ROWS, MOST_POINT_VALUES // width))


def _columns(
    tables: list[Tensor], old: Iterable[Mixture], width: int, generator: torch.Generator
) -> Columns:
    """The rules that the tables and the old mixtures all obey."""
    distinct = {
        b"".join(
            part.numpy().tobytes() for part in mixture.columns.tensors().values()
        ): mixture.columns
        for mixture in old
    }
    covering = [padded(columns.covering_rows(generator), width) for columns in distinct.values()]
    return Columns.detect([*tables, *covering])


@dataclass(frozen=True)
class _Pool:
    new: Mapping[int, ClassSample]
    old: Mapping[int, Mixture]
    columns: Columns
    generator: torch.Generator

    def fit(self, label: int, budget: int) -> Mixture:
        sample, limit = self.new[label], _point_limit(self.columns.width)
        old_rows = self.old[label].rows if label in self.old else 0
        rows = sample.count + old_rows
        # A large class is thinned, its old and new rows alike.
        share = min(limit / rows, len(sample.rows) / sample.count)
        points = sample.rows[
            sample.keys.argsort()[: max(1, round(share * sample.count))].sort().values
        ]
        weights = torch.full((len(points),), min(1.0, share * sample.count))
        if old_rows:
            # Drawing more points than there were rows keeps chance from adding up over merges.
            count = min(limit, max(32 * old_rows, 1024))
            points = torch.cat([points, self._drawn(label, count)])
            weights = torch.cat([weights, torch.full((count,), share * old_rows / count)])
        if rows < FEWEST_ROWS:
            crowd = self._neighbours(label, weights @ points / weights.sum(), FEWEST_ROWS - rows)
            points = torch.cat([points, crowd])
            weights = torch.cat([weights, torch.ones(len(crowd))])
        return fit_mixture(
            points,
            weights,
            rows=rows,
            columns=self.columns,
            budget=budget,
            generator=self.generator,
        )

    def _neighbours(self, label: int, centre: Tensor, count: int) -> Tensor:
        """The nearest rows of other classes, among which a rare class is hidden."""
        nearest = torch.empty(0, self.columns.width)

        def closest(candidates: Tensor) -> Tensor:
            distances = ((candidates - centre) / self.columns.span).norm(dim=1)
            return candidates[distances.argsort(stable=True)[:count]]

        for other, sample in self.new.items():
            if other != label:
                nearest = closest(torch.cat([nearest, sample.rows]))
        for other, mixture in self.old.items():
            if other != label:
                nearest = closest(torch.cat([nearest, self._drawn(other, min(mixture.rows, 256))]))
        return nearest

    def _drawn(self, label: int, count: int) -> Tensor:
        return padded(self.old[label].sample(count, self.generator), self.columns.width)
