"""What an engine is given, and what it does."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from torch import Tensor, nn
from torch.optim import Optimizer

from retain.core.terms import Term
from retain.core.whitening import Whitening
from retain.engines.average import Average

EngineChoice = Literal["auto", "autograd", "fused"]
Precision = Literal["32", "bf16"]


@dataclass(frozen=True)
class Job:
    """All that stays the same through a task. The learning rate may change between chunks."""

    model: nn.Module
    optimizer: Optimizer
    penalty: Callable[[nn.Module], Tensor | None] | None = None
    after_step: Callable[[nn.Module], None] | None = None
    distributed_backward: Callable[[Tensor], None] | None = None  # synchronises the ranks
    precision: Precision = "32"
    average: Average | None = None  # follows every step, and answers a Watch in the model's place
    whitening: Whitening | None = None


@dataclass(frozen=True)
class Watch:
    """A request for the network's outputs on `inputs` at several points inside a chunk."""

    inputs: Tensor
    stops: Sequence[int]  # rising counts of the chunk's steps, each at least 1
    record: Callable[[int, Tensor], None]  # takes a stop and the outputs after that many steps
    timed: Callable[[], AbstractContextManager[None]]  # books the time inside as evaluation
    winner_only: bool = False  # only which output of a row is the largest need be exact


class Engine(Protocol):
    """Keeps nothing between chunks that changes a result, so a run resumes exactly."""

    name: str

    def run(self, terms: Sequence[Term], batch_size: int, watch: Watch | None = None) -> Tensor:
        """Take a step for each `batch_size` rows, a whole number of them; return the mean loss."""
        ...


def distinct_inputs(terms: Sequence[Term]) -> tuple[list[Tensor], list[int]]:
    """The inputs that need a forward pass, and each term's place among them."""
    sources = {id(term.inputs): term.inputs for term in terms}
    return list(sources.values()), [list(sources).index(id(term.inputs)) for term in terms]
