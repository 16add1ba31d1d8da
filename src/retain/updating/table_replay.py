"""Network sampling for a table's network, which knows what its inputs stand for."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from retain.core.networks import frozen_copy
from retain.core.rows import Rows, draw_evenly
from retain.core.task import Task
from retain.core.terms import Term
from retain.strategies.sampling import Sampling
from retain.tables import Schema
from retain.tables.inputs import LINEAR_RANGE, Category, Scaled, part_of

_OUTLOOK_ROWS = 1024
_OUTLOOK_EVERY = 7  # samples
_OTHER_SEASON = 0.1  # a distance in the yearly waves, of about twelve days


@dataclass(frozen=True)
class Layout:
    """Where a schema's inputs lie among `width`, after `offset` features of an encoder."""

    schema: Schema
    offset: int
    width: int

    def __deepcopy__(self, memo: object) -> "Layout":
        return self  # it never changes, and each run copies its strategy

    @cached_property
    def bounds(self) -> tuple[Tensor, Tensor]:
        """The least and greatest value of each input. Those beyond the schema's are 0."""
        low, high = torch.zeros(2, self.width)
        low[: self.offset], high[: self.offset] = -torch.inf, torch.inf
        own = slice(self.offset, self.offset + self.schema.width)
        low[own], high[own] = map(torch.from_numpy, self.schema.bounds())
        return low, high

    @cached_property
    def trends(self) -> list[int]:
        """The input of each date column that rises with time."""
        trends: dict[str, int] = {}
        for place, one in enumerate(self.schema.encoding, self.offset):
            if isinstance(one, Scaled) and one.part == "days" and not one.side:
                trends.setdefault(one.column, place)
        return list(trends.values())

    def places(self, *parts: str) -> list[int]:
        """The scaled inputs whose part begins with one of these, such as "year"; "" gives all."""
        inputs = enumerate(self.schema.encoding, self.offset)
        return [n for n, one in inputs if isinstance(one, Scaled) and one.part.startswith(parts)]

    def column_of(self, place: int) -> list[int]:
        """All the inputs that come from the same column as this one."""
        column = self.schema.encoding[place - self.offset].column
        inputs = enumerate(self.schema.encoding, self.offset)
        return [number for number, one in inputs if one.column == column]

    def time(self, inputs: Tensor) -> int | None:
        """The trend that orders these rows: one that they are sorted by, or else the most recent,
        which tells the date of an order from a date of birth."""

        def rank(trend: int) -> tuple[bool, float]:
            rises = float(inputs[:, trend].diff().sign().mean())
            return abs(rises) > 0.2, cast(Scaled, self.schema.encoding[trend - self.offset]).centre

        return max(self.trends, key=rank, default=None)

    def overtaken(self, inputs: Tensor) -> int | None:
        """A trend in which most of these rows are later than any that the schema has seen."""
        is_later = ((inputs[:, trend] > self.bounds[1][trend], trend) for trend in self.trends)
        return next((trend for later, trend in is_later if later.float().mean() > 0.5), None)

    def held(self, inputs: Tensor) -> Tensor:
        return inputs.clamp(*(bound.to(inputs.device) for bound in self.bounds))

    def repaired(self, samples: Tensor) -> Tensor:
        """Samples as rows that the schema could give. A network only guesses at any others."""
        columns, groups = self.held(samples).T.contiguous(), defaultdict(list)
        for place, one in enumerate(self.schema.encoding, self.offset):
            if not isinstance(one, Scaled):
                groups[one.column, isinstance(one, Category)].append(place)
        for places in map(torch.tensor, groups.values()):
            # One member is drawn by its weight, or none if the weights add up to less than 1.
            ends = columns.index_select(0, places).cumsum(0)
            passed = (ends > torch.rand(len(samples)) * ends[-1].clamp_min(1)).float()
            columns.index_copy_(0, places, passed.diff(dim=0, prepend=torch.zeros(1, len(samples))))
        rows = columns.T.contiguous()
        self.match_waves(rows)
        return rows

    def match_waves(self, rows: Tensor) -> None:
        """Make all of each date's inputs tell of the day that its trend does."""
        for trend in self.trends:
            self._match_waves(rows, trend)

    def _match_waves(self, rows: Tensor, trend: int) -> None:
        inputs = {
            place: self.schema.encoding[place - self.offset] for place in self.column_of(trend)
        }
        scaled = {place: one for place, one in inputs.items() if isinstance(one, Scaled)}
        values = rows[:, trend].double().numpy()
        excess = (np.abs(values) - LINEAR_RANGE).clip(0)
        values = values + np.sign(values) * (np.expm1(excess) - excess)  # undoes the squashing
        days = values * scaled[trend].scale + scaled[trend].centre
        if not any(one.part.startswith("day_") for one in scaled.values()):
            days = days.round()
        for place, one in scaled.items():
            rows[:, place] = torch.from_numpy(one.scaled(part_of(days, one.part)))


class HeldNetwork(nn.Module):
    """The old network as it was served: blind to later inputs, and held to its own ranges."""

    def __init__(self, network: nn.Module, layout: Layout) -> None:
        super().__init__()
        self.network, self.layout = frozen_copy(network), layout

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(self.layout.held(inputs))


@dataclass(frozen=True)
class Outlook:
    """What a regression should predict from now on, in seasons that the new rows lack.

    No row is both that late and of that season, so the network could give anything there. It is
    taught the old answer for the season, plus the shift that the new rows show.
    """

    days: list[int]  # the inputs of the trend
    latest: Tensor  # their values in the latest row
    year: list[int]  # the inputs of the season
    seasons: Tensor  # their values in some of the new rows
    shift: Tensor

    @classmethod
    def of(cls, rows: Rows, teacher: HeldNetwork, layout: Layout, trend: int) -> "Outlook | None":
        date = set(layout.column_of(trend))
        days, year = (sorted(date & set(layout.places(part))) for part in ("days", "year"))
        if not year:
            return None
        order = rows.inputs[:, trend].argsort()
        some = rows[order[:: 1 + len(rows) // _OUTLOOK_ROWS]]
        errors = some.targets - teacher(some.inputs)
        by_period = torch.stack([period.mean(0) for period in errors.chunk(8)])
        # A shift that varies over the new period may be seasonal itself, and counts for less.
        shift = by_period.mean(0) ** 3 / by_period.square().mean(0).clamp_min(1e-12)
        return cls(
            days, rows.inputs[order[-1], days], year, some.inputs[:, year].unique(dim=0), shift
        )

    def extended(self, term: Term) -> Term:
        """With some of its samples moved to the latest date."""
        inputs, targets = term.inputs.clone(), term.targets.clone()
        some = torch.arange(0, len(inputs), _OUTLOOK_EVERY, device=inputs.device)
        distances = torch.cdist(inputs[:, self.year][some], self.seasons).amin(1)
        moved = some[distances > _OTHER_SEASON]
        inputs[moved[:, None], self.days] = self.latest
        targets[moved] += self.shift
        return replace(term, inputs=inputs, targets=targets)


class TableSampling(Sampling):
    """Sampling that can go on over several runs, since it is given its teacher.

    Weight decay pulls towards the teacher's weights and not towards 0. The teacher has been
    regularised already, and each update would otherwise shrink what it knows once more.
    """

    def __init__(self, plain: Sampling, teacher: HeldNetwork, layout: Layout, decay: float) -> None:
        super().__init__(plain.sampler, plain.share, plain.points)
        self.teacher, self.layout, self.decay = teacher, layout, decay

    def begin_task(self, task: Task) -> None:
        task.old_model = self.teacher.network
        super().begin_task(task)
        assert self.fixed_inputs is not None
        samples = self.teacher.layout.repaired(self.fixed_inputs.cpu())
        self.fixed_inputs = self._with_backdated(samples, task).to(task.rows.inputs.device)
        trend = self.teacher.layout.overtaken(task.rows.inputs)
        self._outlook = None
        if trend is not None and task.objective.classes is None:
            self._outlook = Outlook.of(task.rows, self.teacher, self.layout, trend)
        self._weights = list(task.model.parameters())
        self._anchors: list[Tensor] = list(self.teacher.parameters())

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        labelled, *replayed = super().terms(task, batch)
        if self._outlook:
            replayed = list(map(self._outlook.extended, replayed))
        if any(column.retired for column in self.layout.schema.columns):
            replayed = [replace(term, inputs=self.layout.held(term.inputs)) for term in replayed]
        return [labelled, *replayed]

    def before_step(self, task: Task) -> None:
        """The optimiser adds decay × weights to each gradient; this takes the teacher's off."""
        gradients = [cast(Tensor, weights.grad) for weights in self._weights]
        torch._foreach_add_(gradients, self._anchors, alpha=-self.decay)

    def _with_backdated(self, samples: Tensor, task: Task) -> Tensor:
        """Where the new rows are later than the old, half the samples give way to new rows that
        are moved into the past. These are more lifelike, and their dates keep them apart."""
        old, new = self.teacher.layout, task.rows.to(torch.device("cpu"))
        if task.old_classes is not None:
            new = new[task.old_classes.cpu()[new.targets]]
        if (trend := old.overtaken(new.inputs)) is None:
            return samples
        half = len(samples) // 2
        drawn = new.inputs[draw_evenly(len(new), half)]
        moved = old.held(drawn)
        # Other numbers may follow the date, so each is as likely to come from the past too.
        numbers = old.places("")
        is_swapped = torch.rand(half, len(numbers)) < 0.5
        moved[:, numbers] = samples[:half, numbers].where(is_swapped, moved[:, numbers])
        # Mostly recent dates, which are the most like the new rows and the first to be forgotten.
        first, last = (bound[trend] for bound in old.bounds)
        moved[:, trend] = last - (last - first) * torch.rand(half) ** 2
        old.match_waves(moved)
        # Some keep their season, so that a change is put down to time and outlasts that season.
        waves = old.places("year", "week", "day_")
        every = min(max(round(1 / (1 - task.old_share)), 2), 8)  # fewer, after a small update
        moved[::every, waves] = drawn[::every, waves]
        return torch.cat([moved, samples[half:]])
