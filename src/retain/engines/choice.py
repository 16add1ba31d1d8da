"""Which engine runs a task."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from retain.core.errors import RetainError
from retain.core.terms import Term
from retain.engines.autograd import Autograd
from retain.engines.base import Engine, EngineChoice, Job
from retain.engines.fused.limits import is_faster, obstacle
from retain.engines.whitened import Whitened


def choose_engine(
    choice: EngineChoice,
    job: Job,
    terms: Sequence[Term],
    batch_size: int,
    starting_up: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Engine:
    """`starting_up` surrounds the loading of compiled code, which is no part of any task's time."""
    reason = obstacle(job, terms)
    if reason and choice == "fused":
        raise RetainError(f"engine=fused cannot run this: {reason}; use engine=auto")
    engine: Engine
    if choice == "fused" or (choice == "auto" and not reason and is_faster(job, terms, batch_size)):
        with starting_up():
            from retain.engines.fused.engine import Fused, load_kernels  # Numba is slow to import

            load_kernels()
        engine = Fused(job)
    else:
        engine = Autograd(job)
    return Whitened(engine, job, job.whitening) if job.whitening else engine
