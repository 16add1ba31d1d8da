"""Which engine runs a task."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import torch

from retain.core.errors import RetainError
from retain.core.terms import Term, distinct_inputs
from retain.engines.base import Engine, EngineChoice, Job
from retain.engines.limits import why_not_fused, why_not_mlp
from retain.engines.mlp import MLPEngine
from retain.engines.reference import ReferenceEngine
from retain.engines.whitened import Whitened, can_change_basis, with_scaled_gradient

# What a step of the MLP engine costs whatever its rows, as a number of multiplications.
_LAYER_OVERHEAD = 1.5e6
_WEIGHT_OVERHEAD = 15


def choose_engine(
    choice: EngineChoice,
    job: Job,
    terms: Sequence[Term],
    batch_size: int,
    starting_up: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Engine:
    """`starting_up` surrounds the loading of compiled code, which is no part of any task's time."""
    if job.whitening and not can_change_basis(job, job.whitening):
        job = with_scaled_gradient(job, job.whitening)
    engine: Engine = ReferenceEngine(job)
    try:
        if choice == "auto" and not why_not_mlp(job):
            can_fuse = not why_not_fused(job, terms)
            choice = "fused" if can_fuse and _fused_is_faster(job, terms, batch_size) else "mlp"
        if choice in ("mlp", "fused"):
            if reason := why_not_mlp(job) if choice == "mlp" else why_not_fused(job, terms):
                raise RetainError(f"engine={choice} cannot run this: {reason}; use engine=auto")
            engine = MLPEngine(job) if choice == "mlp" else _load_fused(job, starting_up)
    except RetainError:
        raise
    except Exception as error:
        # The fast paths use private names of torch and Numba, all looked up before the first step.
        warnings.warn(f"no fast engine, so training in plain PyTorch: {error!r}", stacklevel=1)
    return Whitened(engine, job, job.whitening) if job.whitening else engine


def _load_fused(job: Job, starting_up: Callable[[], AbstractContextManager[None]]) -> Engine:
    with starting_up():
        from retain.engines.fused.engine import FusedEngine, load_kernels  # Numba is slow to import

        load_kernels()
    return FusedEngine(job)


def _fused_is_faster(job: Job, terms: Sequence[Term], batch_size: int) -> bool:
    """Large steps are matrix products already, which BLAS does better, and on every thread."""
    first, *later = (p.numel() for p in job.model.parameters() if p.ndim == 2)
    rows = batch_size * len(distinct_inputs(terms)[0])
    fused, by_blas = 2 * first + 6 * sum(later), 2 * first + 3 * sum(later)
    extra = rows * (fused - by_blas / torch.get_num_threads())
    return extra < _LAYER_OVERHEAD * (1 + len(later)) + _WEIGHT_OVERHEAD * (first + sum(later))
