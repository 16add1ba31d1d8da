"""Which values the columns may take: ranges, two-valued columns and one-hot groups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from retain.sketching.storage import Tensors, read, require

CHUNK_VALUES = 2**20
# Finding groups takes memory quadratic in the number of two-valued columns.
MAX_GROUPED_COLUMNS = 4096


@dataclass(frozen=True)
class Columns:
    """Maps rows to and from *unit* coordinates, in which every column spans [0, 1].

    `group` is 0 for a continuous column. Two-valued columns that share a positive number have
    exactly one member on in each row; those that share a negative number have at most one.
    """

    low: Tensor
    high: Tensor
    group: Tensor

    @classmethod
    def detect(cls, tables: Sequence[Tensor]) -> "Columns":
        """The rules that every row of these tables obeys."""
        low = torch.stack([chunk.amin(0) for chunk in _chunks(tables)]).amin(0)
        high = torch.stack([chunk.amax(0) for chunk in _chunks(tables)]).amax(0)
        two_valued = low < high
        for chunk in _chunks(tables):
            rest = two_valued.nonzero()[:, 0]
            values = chunk[:, rest]
            two_valued[rest] = ((values == low[rest]) | (values == high[rest])).all(0)

        flags = two_valued.nonzero()[:, 0]
        group = torch.zeros(len(low), dtype=torch.int64)
        if len(flags) > MAX_GROUPED_COLUMNS:
            group[flags] = -1 - torch.arange(len(flags))
        elif len(flags):
            together = torch.zeros(len(flags), len(flags), dtype=torch.int64)
            for chunk in _chunks(tables):
                on = (chunk[:, flags] == high[flags]).float()
                together += (on.T @ on).long()
            group[flags] = _find_groups(together, sum(map(len, tables)))
        return cls(low, high, group)

    @property
    def width(self) -> int:
        return len(self.low)

    @property
    def span(self) -> Tensor:
        return (self.high - self.low).clamp_min(1e-30)

    def cuts(self, mean: Tensor, deviation: Tensor, share: float = 0.05) -> bool:
        """Whether `snap` changes over this share of a Gaussian's columns, in unit coordinates."""
        is_cut = torch.minimum(mean, 1 - mean) < 2 * deviation
        return bool(self.group.any() or is_cut.float().mean() > share)

    def to_unit(self, rows: Tensor) -> Tensor:
        return (rows - self.low) / self.span

    def from_unit(self, unit: Tensor) -> Tensor:
        return torch.lerp(self.low, self.high, unit)  # exact at both ends

    def snap(self, latent: Tensor) -> Tensor:
        """The valid rows nearest to these, in unit coordinates."""
        unit = latent.clamp(0, 1)
        flags, member_of = self._groups
        if len(flags) and member_of.max() == len(flags) - 1:  # each is in a group of its own
            return unit.lerp_(unit.round(), (self.group != 0).float())
        if len(flags):
            scores = latent[:, flags]
            index = member_of.expand_as(scores)
            best = scores.scatter_reduce(1, index, scores, "amax", include_self=False)
            # A tie goes to the last member, so that two are never on at once.
            place = (scores == best[:, member_of]) * torch.arange(1, len(flags) + 1)
            last = torch.zeros_like(place).scatter_reduce(1, index, place, "amax")
            wins = place == last[:, member_of]
            unit[:, flags] = (wins & ((self.group[flags] > 0) | (scores > 0.5))).float()
        return unit

    def covering_rows(self, generator: torch.Generator) -> Tensor:
        """Made-up rows that show all that the rules allow, to stand in for rows now gone."""
        flags, _ = self._groups
        if len(flags) > MAX_GROUPED_COLUMNS:  # none is in a group, so the second row has all on
            flags = flags[:0]
        latent = torch.rand(64 + len(flags), self.width, generator=generator)
        latent[0], latent[1] = 0, 1
        latent[2 + torch.arange(len(flags)), flags] = 2
        return self.from_unit(self.snap(latent))

    def tensors(self) -> Tensors:
        # Images have few distinct bounds, so each is stored once and referred to by position.
        levels, bounds = torch.stack([self.low, self.high]).unique(return_inverse=True)
        stored = {"levels": levels, "bounds": _narrowed(bounds)}
        flags, _ = self._groups
        if len(flags):
            stored["groups"] = _narrowed(torch.stack([flags, self.group[flags]]))
        return stored

    @classmethod
    def from_tensors(cls, stored: Mapping[str, Tensor]) -> "Columns":
        levels = read(stored, "levels", None).float()
        bounds = read(stored, "bounds", 2, None).long()
        require(bool(((bounds >= 0) & (bounds < len(levels))).all()), "a bound is unknown")
        low, high = levels[bounds]
        require(bool((low <= high).all()), "a range is reversed")
        group = torch.zeros(len(low), dtype=torch.int64)
        if "groups" in stored:
            flags, numbers = read(stored, "groups", 2, None).long()
            require(bool(((flags >= 0) & (flags < len(low))).all()), "a column is unknown")
            group[flags] = numbers
        return cls(low, high, group)

    @cached_property
    def _groups(self) -> tuple[Tensor, Tensor]:
        """The two-valued columns, and the group of each, numbered from 0."""
        flags = self.group.nonzero()[:, 0]
        return flags, self.group[flags].unique(return_inverse=True)[1]


def _chunks(tables: Sequence[Tensor]) -> Iterator[Tensor]:
    for table in tables:
        for chunk in table.split(max(1, CHUNK_VALUES // table.shape[1])):
            yield chunk.to("cpu", torch.float32)


def _narrowed(integers: Tensor) -> Tensor:
    for dtype in (torch.uint8, torch.int16):
        if (integers.to(dtype).long() == integers).all():
            return integers.to(dtype)
    return integers.int()


def _find_groups(together: Tensor, rows: int) -> Tensor:
    """Number the groups of two-valued columns, given how often each pair is on together."""
    counts, exclusive = together.diagonal(), together == 0
    group = torch.zeros(len(counts), dtype=torch.int64)

    def adjacent_run(start: int) -> list[int]:
        end = start + 1
        while end < len(group) and group[end] == 0 and exclusive[end, start:end].all():
            end += 1
        return list(range(start, end))

    for start in range(len(group)):
        if group[start] == 0:
            members = adjacent_run(start)
            # Categories that came later have their columns elsewhere.
            candidates = exclusive[members].all(0) & (group == 0)
            while candidates.any():
                members.append(int((counts * candidates).argmax()))
                candidates &= exclusive[members[-1]]
            if counts[members].sum() == rows:
                group[members] = start + 1
    for start in range(len(group)):
        if group[start] == 0:
            group[adjacent_run(start)] = -start - 1
    return group
