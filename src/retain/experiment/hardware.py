"""Which devices and how many threads a run gets."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Callback
from threadpoolctl import threadpool_limits

from retain.core.errors import RetainError
from retain.experiment.settings import HardwareSettings
from retain.training.learner import Learner

# Multiplications in one forward pass of a step. Below the first, a second thread costs more in
# waiting than it saves; below the second, so does launching a GPU's kernels.
_WORTH_THREADS = 2e6
_WORTH_A_GPU = 1e7


def trainer_options(hardware: HardwareSettings, learner: Learner) -> dict[str, Any]:
    ranks = hardware.devices * hardware.num_nodes
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if hardware.accelerator == "gpu" and gpus < hardware.devices:
        raise RetainError(
            f"hardware asks for {hardware.devices} CUDA GPU(s), and torch finds {gpus}; "
            "use hardware=cpu or hardware=auto"
        )
    if ranks > 1:
        _check_distributable(learner, ranks)
    suits_gpu = _step_size(learner) >= _WORTH_A_GPU and learner.engine_choice != "fused"
    on_gpu = hardware.accelerator == "gpu" or (
        hardware.accelerator == "auto" and gpus >= hardware.devices and suits_gpu
    )
    return {
        "accelerator": "cuda" if on_gpu else "cpu",
        "devices": hardware.devices,
        "num_nodes": hardware.num_nodes,
        # Plain ddp starts the whole command again for each rank, and so would repeat a sweep.
        "strategy": "ddp_spawn" if ranks > 1 and hardware.strategy == "auto" else hardware.strategy,
    }


@contextmanager
def threads(hardware: HardwareSettings, learner: Learner) -> Iterator[None]:
    before = torch.get_num_threads()
    each_rank = max(1, before // hardware.devices)
    count = hardware.threads or (each_rank if _step_size(learner) >= _WORTH_THREADS else 1)
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


class InheritedThreads(Callback):
    """A spawned rank would start with a thread for every core."""

    def __init__(self) -> None:
        self.count = torch.get_num_threads()

    def setup(self, *_: Any, **__: Any) -> None:
        torch.set_num_threads(self.count)


def _step_size(learner: Learner) -> int:
    """A convolution uses each weight once a pixel, so its count is an upper estimate."""
    pixels = learner.scenario.stages[0].train.inputs[0, 0].numel()
    weights = sum(p.numel() * (pixels if p.ndim > 2 else 1) for p in learner.model.parameters())
    first_of_last_task = next(c for c in learner.chunks if c.stage == learner.chunks[-1].stage)
    return weights * first_of_last_task.batch_size


def _check_distributable(learner: Learner, ranks: int) -> None:
    for size in sorted({chunk.batch_size for chunk in learner.chunks}):
        if size == 1:
            raise RetainError(
                "DDP cannot run a single-sample stream: each step needs the one before, "
                "and several ranks would turn it into a mini-batch"
            )
        if size % ranks:
            raise RetainError(f"a batch of {size} rows cannot be shared evenly by {ranks} ranks")
