"""Which device and how many threads a run gets."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from retain.core.errors import RetainError
from retain.training.learner import Learner
from retain.training.settings import HardwareSettings

# Multiplications in one forward pass of a step. Below the first, a second thread costs more in
# waiting than it saves; below the second, so does launching a GPU's kernels.
_WORTH_THREADS = 5e6
_WORTH_A_GPU = 1e7


def uses_gpu(hardware: HardwareSettings, learner: Learner) -> bool:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if hardware.accelerator == "gpu" and gpus < hardware.devices:
        raise RetainError(
            f"hardware asks for {hardware.devices} CUDA GPU(s), and torch finds {gpus}; "
            "use hardware=cpu or hardware=auto"
        )
    suits_gpu = _step_size(learner) >= _WORTH_A_GPU and learner.engine_choice != "fused"
    return hardware.accelerator == "gpu" or (
        hardware.accelerator == "auto" and gpus >= hardware.devices and suits_gpu
    )


def choose_device(hardware: HardwareSettings, learner: Learner) -> torch.device:
    """Torch's current GPU, or the CPU."""
    if uses_gpu(hardware, learner):
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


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


def _step_size(learner: Learner) -> int:
    """A convolution uses each weight once a pixel, so its count is an upper estimate."""
    pixels = learner.scenario.stages[0].train.inputs[0, 0].numel()
    weights = sum(p.numel() * (pixels if p.ndim > 2 else 1) for p in learner.model.parameters())
    first_of_last_task = next(c for c in learner.chunks if c.stage == learner.chunks[-1].stage)
    return weights * first_of_last_task.batch_size
