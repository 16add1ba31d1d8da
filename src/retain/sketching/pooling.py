"""Gathers the weighted points that a class is fitted to, in bounded memory."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from retain.sketching.budget import FEWEST_ROWS
from retain.sketching.columns import CHUNK_VALUES, Columns
from retain.sketching.mixture import Mixture

MOST_POINTS = 32768
MOST_VALUES = 2**23


@dataclass(frozen=True)
class Pool:
    """New rows, and the mixtures that stand in for the old ones."""

    table: Tensor
    labels: Tensor
    old: Mapping[int, Mixture]
    generator: torch.Generator

    def columns(self) -> Columns:
        old_rows = [mixture.columns.covering_rows(self.generator) for mixture in self.old.values()]
        return Columns.detect([self.table, *map(self._padded, old_rows)])

    def points(self, label: int, columns: Columns) -> tuple[Tensor, Tensor, int]:
        """A class's points, the rows that each counts as, and the class's rows in all."""
        limit = max(256, min(MOST_POINTS, MOST_VALUES // columns.width))
        members = (self.labels == label).nonzero()[:, 0]
        old_rows = self.old[label].rows if label in self.old else 0
        rows = len(members) + old_rows
        # A large class is thinned, its old and new rows alike.
        share = min(1.0, limit / rows)
        chosen = torch.randperm(len(members), generator=self.generator)
        points = self._rows(members[chosen[: max(1, round(share * len(members)))]].sort().values)
        weights = torch.full((len(points),), min(1.0, share * len(members)))
        if old_rows:
            # Drawing more points than there were rows keeps chance from adding up over merges.
            count = min(limit, max(32 * old_rows, 1024))
            points = torch.cat([points, self._drawn(label, count)])
            weights = torch.cat([weights, torch.full((count,), share * old_rows / count)])
        if rows < FEWEST_ROWS:
            centre = weights @ points / weights.sum()
            crowd = self._neighbours(label, centre, FEWEST_ROWS - rows, columns)
            points = torch.cat([points, crowd])
            weights = torch.cat([weights, torch.ones(len(crowd))])
        return points, weights, rows

    def _neighbours(self, label: int, centre: Tensor, count: int, columns: Columns) -> Tensor:
        """The nearest rows of other classes, among which a rare class is hidden."""
        nearest = torch.empty(0, columns.width)

        def closest(candidates: Tensor) -> Tensor:
            distances = (columns.to_unit(candidates) - columns.to_unit(centre)).norm(dim=1)
            return candidates[distances.argsort(stable=True)[:count]]

        others = (self.labels != label).nonzero()[:, 0]
        for chunk in others.split(max(1, CHUNK_VALUES // columns.width)):
            nearest = closest(torch.cat([nearest, self._rows(chunk)]))
        for other, mixture in self.old.items():
            if other != label:
                nearest = closest(torch.cat([nearest, self._drawn(other, min(mixture.rows, 256))]))
        return nearest

    def _rows(self, indices: Tensor) -> Tensor:
        return self.table[indices.to(self.table.device)].to("cpu", torch.float32)

    def _drawn(self, label: int, count: int) -> Tensor:
        return self._padded(self.old[label].sample(count, self.generator))

    def _padded(self, rows: Tensor) -> Tensor:
        return torch.nn.functional.pad(rows, (0, self.table.shape[1] - rows.shape[1]))
