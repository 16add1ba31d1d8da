"""Where the fused engine gives the same result as autograd, and where it is the faster one."""

from collections.abc import Sequence

import torch

from retain.core.terms import Term
from retain.engines.base import Job, distinct_inputs
from retain.engines.plain import why_not_plain_mlp, why_not_plain_sgd

# What a step of autograd costs whatever its rows, as a number of multiplications.
_LAYER_OVERHEAD = 1.5e6
_WEIGHT_OVERHEAD = 15


def obstacle(job: Job, terms: Sequence[Term]) -> str | None:
    """Why the fused engine cannot run this job, or None if it can."""
    if job.penalty or job.after_step:
        return "the strategy acts on the parameters at every step"
    if any(callable(term.loss) for term in terms):
        return "the strategy has a loss function of its own"
    if job.distributed_backward:
        return "the run has several processes"
    if job.precision != "32":
        return "the precision is not float32"
    if not all(parameter.is_cpu for parameter in job.model.parameters()):
        return "the model is not on the CPU"
    if reason := why_not_plain_mlp(job.model) or why_not_plain_sgd(job.optimizer):
        return reason
    if {*job.optimizer.param_groups[0]["params"]} != {*job.model.parameters()}:
        return "the optimiser's parameters are not the model's"
    return None


def is_faster(job: Job, terms: Sequence[Term], batch_size: int) -> bool:
    """Large steps are matrix products already, which BLAS does better, and on every thread."""
    first, *later = (p.numel() for p in job.model.parameters() if p.ndim == 2)
    rows = batch_size * len(distinct_inputs(terms)[0])
    fused, by_blas = 2 * first + 6 * sum(later), 2 * first + 3 * sum(later)
    extra = rows * (fused - by_blas / torch.get_num_threads())
    return extra < _LAYER_OVERHEAD * (1 + len(later)) + _WEIGHT_OVERHEAD * (first + sum(later))
