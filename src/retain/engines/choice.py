"""Which engine runs a task."""

from collections.abc import Sequence

from retain.engines.autograd import Autograd
from retain.engines.base import Engine, EngineChoice, Job
from retain.terms import Term


def choose_engine(choice: EngineChoice, job: Job, terms: Sequence[Term], batch_size: int) -> Engine:
    return Autograd(job)
