"""The sketch: one mixture a class, each within a byte budget."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from retain.core.errors import RetainError
from retain.core.files import replacing
from retain.sketching.budget import AVERAGE_ROWS, FEWEST_ROWS
from retain.sketching.fitting import fit_mixture
from retain.sketching.mixture import Mixture, apportion
from retain.sketching.pooling import Pool
from retain.sketching.storage import Tensors, read, require, total_bytes

FORMAT_VERSION = 1
CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Sketch:
    """Statistics of a data set's inputs, from which new inputs can be drawn.

    A sketch never changes: `merged`, `widened` and `to` return new ones. Its arithmetic runs on
    the CPU, so a seed gives the same samples whichever `device` they are delivered to.
    """

    shape: tuple[int, ...]
    bytes_per_class: int
    labelled: bool
    mixtures: Mapping[int, Mixture] = field(repr=False)
    device: torch.device = CPU
    metadata: Mapping[str, str] = field(default_factory=dict)  # saved with it, and never read here

    @classmethod
    def build(
        cls,
        inputs: Tensor,
        labels: Tensor | None = None,
        *,
        bytes_per_class: int = 65536,
        seed: int = 0,
    ) -> "Sketch":
        """Summarise `inputs` [n, ...]. Without labels, all rows share one class's budget."""
        if inputs.ndim == 0 or len(inputs) < FEWEST_ROWS:
            raise RetainError(
                f"A sketch needs at least {FEWEST_ROWS} rows, or it would give them away."
            )
        shape = tuple(inputs.shape[1:])
        empty = cls(shape, int(bytes_per_class), labels is not None, {}, inputs.device)
        return empty.merged(inputs, labels, seed=seed)

    @torch.no_grad()
    def merged(self, inputs: Tensor, labels: Tensor | None = None, *, seed: int = 0) -> "Sketch":
        """A sketch of the old rows and these. Classes without new rows are kept as they are."""
        self._check(inputs, labels)
        if len(inputs) == 0:
            return self
        labels = torch.zeros(len(inputs)) if labels is None else labels
        table = inputs.detach().reshape(len(inputs), -1)
        generator = torch.Generator().manual_seed(seed)
        pool = Pool(table, labels.to(CPU, torch.int64), self.mixtures, generator)
        columns = pool.columns()
        if not (columns.high - columns.low).isfinite().all():
            raise RetainError("Cannot sketch inputs that hold NaN or infinite values.")

        budget = self.bytes_per_class - self._header().nbytes
        mixtures = dict(self.mixtures)
        for label in pool.labels.unique().tolist():
            points, weights, rows = pool.points(label, columns)
            mixtures[label] = fit_mixture(
                points, weights, rows=rows, columns=columns, budget=budget, generator=generator
            )
        return replace(self, mixtures=dict(sorted(mixtures.items())))

    def widened(self, width: int) -> "Sketch":
        """The sketch of a table with columns appended, which are 0 in all the old rows."""
        if len(self.shape) != 1 or width < self.shape[0]:
            raise RetainError(f"Cannot widen a sketch of shape {list(self.shape)} to {width}.")
        return replace(self, shape=(width,))

    def to(self, device: torch.device | str) -> "Sketch":
        return replace(self, device=torch.device(device))

    def sample(self, count: int, seed: int | None = None) -> Tensor:
        """Inputs in random order, classes in proportion to their rows.

        Without a seed, they come from torch's global generator.
        """
        return self.sample_labelled(count, seed)[0]

    def sample_labelled(self, count: int, seed: int | None = None) -> tuple[Tensor, Tensor]:
        """As `sample`, with the class of each input (0 in a sketch without labels)."""
        if count < 0:
            raise RetainError(f"Cannot draw {count} samples.")
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        rows = torch.tensor([mixture.rows for mixture in self.mixtures.values()])
        places = torch.randperm(count, generator=generator)
        shares = places.split(apportion(count, rows, generator).tolist())
        inputs = torch.zeros(count, math.prod(self.shape))
        labels = torch.empty(count, dtype=torch.int64)
        for (label, mixture), share in zip(self.mixtures.items(), shares, strict=True):
            drawn = mixture.sample(len(share), generator)
            inputs[:, : drawn.shape[1]].index_copy_(0, share, drawn)
            labels[share] = label
        return inputs.reshape(count, *self.shape).to(self.device), labels.to(self.device)

    @property
    def rows(self) -> int:
        return sum(mixture.rows for mixture in self.mixtures.values())

    @property
    def classes(self) -> list[int]:
        """The labels seen, in rising order; empty in a sketch without labels."""
        return list(self.mixtures) if self.labelled else []

    @property
    def small_classes(self) -> list[int]:
        """Those with too few rows for more than one component."""
        return [label for label in self.classes if self.mixtures[label].rows < 2 * AVERAGE_ROWS]

    @property
    def nbytes(self) -> int:
        return total_bytes(self.tensors())

    def component_means(self) -> Tensor:
        """The centre of every component, as an input."""
        width = math.prod(self.shape)
        means = [
            torch.nn.functional.pad(mixture.component_means(), (0, width - mixture.columns.width))
            for mixture in self.mixtures.values()
        ]
        return torch.cat(means).reshape(-1, *self.shape).to(self.device)

    def component_rows(self) -> Tensor:
        """How many rows each component was fitted to."""
        return torch.cat([mixture.sizes for mixture in self.mixtures.values()])

    def tensors(self) -> Tensors:
        """All that the sketch holds, as CPU tensors."""
        return {"header": self._header()} | {
            f"{label}.{name}": tensor.clone()
            for label, mixture in self.mixtures.items()
            for name, tensor in mixture.stored.items()
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "Sketch":
        header = read(tensors, "header", None).long().tolist()
        if header[0] > FORMAT_VERSION:
            raise RetainError("The sketch was written by a newer version of retain.")
        require(len(header) >= 3 and min(header[:2] + header[3:]) > 0, "its header is invalid")
        _, bytes_per_class, labelled, *shape = header

        by_class: dict[int, Tensors] = {}
        for key in tensors.keys() - {"header"}:
            label, _, name = key.partition(".")
            require(label.removeprefix("-").isdecimal(), f"'{key}' is unknown")
            by_class.setdefault(int(label), {})[name] = tensors[key].to(CPU, copy=True)
        require(bool(by_class), "it has no classes")
        mixtures = {label: Mixture(by_class[label]) for label in sorted(by_class)}
        widest = max(mixture.columns.width for mixture in mixtures.values())
        require(widest <= math.prod(shape), "a class is wider than its inputs")
        return cls(tuple(shape), bytes_per_class, bool(labelled), mixtures)

    def save(self, path: str | Path) -> None:
        try:
            with replacing(Path(path)) as draft:
                draft.write_bytes(safetensors.torch.save(self.tensors(), dict(self.metadata)))
        except (OSError, SafetensorError) as error:
            raise RetainError(f"Cannot write a sketch to {path}: {error}") from error

    @classmethod
    def load(cls, path: str | Path) -> "Sketch":
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
            return replace(cls.from_tensors(safetensors.torch.load_file(path)), metadata=metadata)
        except (OSError, SafetensorError) as error:
            raise RetainError(f"Cannot read a sketch from {path}: {error}") from error

    def _header(self) -> Tensor:
        return torch.tensor([FORMAT_VERSION, self.bytes_per_class, self.labelled, *self.shape])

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
