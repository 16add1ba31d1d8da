"""The sketch: one mixture a class, each within a byte budget."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from retain.core.errors import RetainError
from retain.core.files import replacing
from retain.core.networks import default_float32
from retain.core.outputs import require_replaceable
from retain.sketching.accounting import DEFAULT_EPSILON, DELTA, noise_multiplier
from retain.sketching.budget import AVERAGE_ROWS, DEFAULT_BYTES, FEWEST_ROWS
from retain.sketching.file_format import decode, encode, overhead_bytes
from retain.sketching.merging import class_budget, with_rows, with_sketch
from retain.sketching.mixture import Mixture, apportion, padded
from retain.sketching.reservoir import Reservoir
from retain.sketching.storage import Tensors, total_bytes

CPU = torch.device("cpu")

Batch = tuple[Tensor, Tensor | None]


@dataclass(frozen=True, eq=False)
class Sketch:
    """Statistics of a data set's inputs, from which new inputs can be drawn.

    A sketch never changes: `merged`, `widened` and `to` return new ones. Its arithmetic runs on
    the CPU, so a seed gives the same samples whichever `device` they are delivered to.
    """

    shape: tuple[int, ...]  # of one row
    bytes_per_class: int  # its budget
    labelled: bool  # whether it has classes
    mixtures: Mapping[int, Mixture] = field(repr=False)
    device: torch.device = CPU
    metadata: Mapping[str, str] = field(default_factory=dict)  # saved with it, without any noise
    epsilon: float | None = None  # of differential privacy; None for an exact sketch
    unprotected_rows: int = 0  # of a private sketch: those that it took over from an exact one

    @classmethod
    def build(
        cls,
        inputs: Tensor,
        labels: Tensor | None = None,
        *,
        epsilon: float | None = DEFAULT_EPSILON,
        bytes_per_class: int = DEFAULT_BYTES,
        seed: int = 0,
    ) -> "Sketch":
        """Summarise `inputs` [n, ...]. Without labels, all rows share one class's budget.

        The sketch is (`epsilon`, 10⁻⁶)-differentially private, by noise that `seed` has no part
        in. `epsilon=None` gives an exact sketch, from which rows can be read back.
        """
        batches = [(inputs, labels)]
        return cls.from_batches(
            batches, epsilon=epsilon, bytes_per_class=bytes_per_class, seed=seed
        )

    @classmethod
    @default_float32()
    def from_batches(
        cls,
        batches: Iterable[Batch],
        *,
        epsilon: float | None = DEFAULT_EPSILON,
        bytes_per_class: int = DEFAULT_BYTES,
        seed: int = 0,
    ) -> "Sketch":
        """As `build`, from (inputs, labels or None) pairs, in one pass and in bounded memory."""
        if epsilon is not None:
            noise_multiplier(epsilon)  # refuses a wrong value before any batch is made
        batches = iter(batches)
        inputs, labels = first = next(batches, (torch.empty(0, 1), None))
        empty = cls(
            tuple(inputs.shape[1:]), int(bytes_per_class), labels is not None, {}, inputs.device
        )
        reservoir = empty._collected(itertools.chain([first], batches), epsilon, seed)
        if reservoir.counts.total() < FEWEST_ROWS:
            raise RetainError(f"A sketch needs at least {FEWEST_ROWS} rows.")
        sketch = with_rows(empty, reservoir, epsilon, seed)
        largest = max(total_bytes(mixture.stored) for mixture in sketch.mixtures.values())
        shortfall = largest - class_budget(sketch)
        if shortfall > 0 and bytes_per_class < DEFAULT_BYTES:
            raise RetainError(
                f"bytes_per_class is too small for inputs of {sketch.width} values: "
                f"raise it by at least {shortfall} bytes."
            )
        return sketch

    @default_float32()
    def merged(
        self,
        inputs: "Tensor | Sketch",
        labels: Tensor | None = None,
        *,
        epsilon: float | None = DEFAULT_EPSILON,
        seed: int = 0,
    ) -> "Sketch":
        """A sketch of the old rows and of these, or of those in another sketch.

        New rows get `epsilon`, or this sketch's own if that is smaller. Two sketches must be of
        different rows, and keep their guarantees. An exact one that joins a private one is noised.
        """
        if isinstance(inputs, Sketch):
            return with_sketch(self, inputs, seed)
        if epsilon is not None:
            noise_multiplier(epsilon)
            epsilon = min(epsilon, self.epsilon or epsilon)
        reservoir = self._collected([(inputs, labels)], epsilon, seed)
        return with_rows(self, reservoir, epsilon, seed) if reservoir.counts else self

    def widened(self, width: int) -> "Sketch":
        """The sketch of a table with columns appended, which are 0 in all the old rows."""
        if len(self.shape) != 1 or width < self.shape[0]:
            raise RetainError(f"Cannot widen a sketch of shape {list(self.shape)} to {width}.")
        return replace(self, shape=(width,))

    def to(self, device: torch.device | str) -> "Sketch":
        """The same sketch, with its samples delivered to `device`."""
        return replace(self, device=torch.device(device))

    def sample(self, count: int, seed: int | None = None) -> Tensor:
        """Inputs in random order, classes in proportion to their rows.

        Without a seed, they come from torch's global generator.
        """
        return self.sample_labelled(count, seed)[0]

    @default_float32()
    def sample_labelled(self, count: int, seed: int | None = None) -> tuple[Tensor, Tensor]:
        """As `sample`, with the class of each input (0 in a sketch without labels)."""
        if count < 0:
            raise RetainError(f"Cannot draw {count} samples.")
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        rows = torch.tensor([mixture.rows for mixture in self.mixtures.values()])
        places = torch.randperm(count, generator=generator)
        shares = places.split(apportion(count, rows, generator).tolist())
        inputs = torch.zeros(count, self.width)
        labels = torch.empty(count, dtype=torch.int64)
        for (label, mixture), share in zip(self.mixtures.items(), shares, strict=True):
            drawn = mixture.sample(len(share), generator)
            inputs[:, : drawn.shape[1]].index_copy_(0, share, drawn)
            labels[share] = label
        return inputs.reshape(count, *self.shape).to(self.device), labels.to(self.device)

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return math.prod(self.shape)

    @property
    def rows(self) -> int:
        """How many it summarises. A private count is off by about 7 a class at the default."""
        return sum(mixture.rows for mixture in self.mixtures.values())

    @property
    def classes(self) -> list[int]:
        """The labels seen, in rising order; empty in a sketch without labels."""
        return list(self.mixtures) if self.labelled else []

    @property
    def small_classes(self) -> list[int]:
        """The classes with too few rows for more than one component."""
        return [label for label in self.classes if self.mixtures[label].rows < 2 * AVERAGE_ROWS]

    @property
    def noisy_classes(self) -> list[int]:
        """The classes that noise has made useless; [0] for a useless sketch without labels."""
        return [label for label, mixture in self.mixtures.items() if mixture.is_drowned]

    @property
    def guarantee(self) -> str:
        """Its privacy, in words."""
        if self.epsilon is None:
            return "exact, with no privacy guarantee"
        claim = f"differentially private, with epsilon {self.epsilon:g} and delta {DELTA:g}"
        if self.unprotected_rows:
            claim += f"; its {self.unprotected_rows:,} earlier rows have no guarantee"
        return claim

    @property
    def nbytes(self) -> int:
        """Its size in bytes, without the metadata."""
        return overhead_bytes(self) + sum(total_bytes(m.stored) for m in self.mixtures.values())

    def scale_ratio(self, inputs: Tensor) -> float:
        """The median length of these rows over that of the sketched ones, or 1 if unknown."""
        clear = {label: m for label, m in self.mixtures.items() if not m.is_drowned}
        if not clear or not len(inputs):
            return 1.0
        both = replace(self, mixtures=clear).sample(256, 0), inputs[:: 1 + len(inputs) // 1024]
        old, new = (float(rows.cpu().flatten(1).double().norm(dim=1).median()) for rows in both)
        return new / old if old and new else 1.0

    def component_means(self) -> Tensor:
        """The centre of every component, as an input."""
        means = [
            padded(mixture.component_means(), self.width) for mixture in self.mixtures.values()
        ]
        return torch.cat(means).reshape(-1, *self.shape).to(self.device)

    def tensors(self) -> Tensors:
        """All that the sketch holds, as CPU tensors."""
        return encode(self)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "Sketch":
        """Undo `tensors`."""
        return cls(**decode(tensors))

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write it. Replacing a file that is no sketch needs `overwrite`."""
        require_replaceable(path, "sketch", overwrite)
        try:
            with replacing(Path(path)) as draft:
                draft.write_bytes(safetensors.torch.save(self.tensors()))
        except (OSError, SafetensorError) as error:
            raise RetainError(f"Cannot write a sketch to {path}: {error}") from error

    @classmethod
    def load(cls, path: str | Path) -> "Sketch":
        """Read a file that `save` wrote."""
        try:
            return cls.from_tensors(safetensors.torch.load_file(path))
        except (OSError, SafetensorError) as error:
            raise RetainError(f"Cannot read a sketch from {path}: {error}") from error

    def _collected(self, batches: Iterable[Batch], epsilon: float | None, seed: int) -> Reservoir:
        reservoir = Reservoir(self.width, seed if epsilon is None else None)
        for inputs, labels in batches:
            self._check(inputs, labels)
            labels = torch.zeros(len(inputs)) if labels is None else labels
            reservoir.add(inputs.reshape(len(inputs), self.width), labels)
        return reservoir

    def _check(self, inputs: Tensor, labels: Tensor | None) -> None:
        if inputs.ndim == 0 or inputs.shape[1:] != self.shape or 0 in self.shape:
            raise RetainError(
                f"Inputs of shape {list(inputs.shape)} do not fit a sketch whose rows have shape "
                f"{list(self.shape)}."
            )
        if (labels is not None) != self.labelled:
            built = "with" if self.labelled else "without"
            raise RetainError(f"This sketch was built {built} labels, and merges only {built}.")
        if labels is not None and (labels.shape != inputs.shape[:1] or labels.is_floating_point()):
            raise RetainError(f"A sketch needs one integer label for each of {len(inputs)} rows.")
