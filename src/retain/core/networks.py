"""Operations on any network."""

import copy
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from retain.core.errors import RetainError


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode inside, and each layer's own mode again afterwards."""
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True


@torch.no_grad()
def outputs_of(model: nn.Module, inputs: Tensor, block_rows: int = 1024) -> Tensor:
    """The outputs in evaluation mode, a block of rows at a time."""
    with evaluating(model):
        first, *others = inputs.split(block_rows)
        head = model(first.clone())  # a model may write into its inputs
        if not others:
            return head
        # A list of small results would pin the heap, and each block would get fresh pages.
        outputs = head.new_empty(len(inputs), *head.shape[1:])
        outputs[:block_rows] = head
        for number, block in enumerate(others, 1):
            outputs[number * block_rows :][:block_rows] = model(block.clone())
        return outputs


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has instructions for it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def default_float32() -> Iterator[None]:
    theirs = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(theirs)


@contextmanager
def standard_torch() -> Iterator[None]:
    """Torch's own defaults inside, and the caller's modes and random state again afterwards."""
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with ExitStack() as stack:
        stack.enter_context(default_float32())
        stack.enter_context(torch.random.fork_rng(devices=gpus))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        if "torch._dynamo" in sys.modules:  # compiled code would skip hooks and keep old shapes
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def frozen_copy(model: nn.Module) -> nn.Module:
    return copy.deepcopy(model).eval().requires_grad_(False)


def reset_weights(model: nn.Module, initial: Mapping[str, Tensor] | None = None) -> None:
    """Draw new initial weights in place, so that optimisers and DDP keep their references.

    Parameters that no `reset_parameters` covers go back to their values in `initial`.
    """
    for name, parameter in bare_parameters(model).items():
        if initial is None or name not in initial:
            owner = type(model.get_submodule(name.rpartition(".")[0])).__name__
            raise RetainError(f"fresh weights need {owner}.reset_parameters()")
        parameter.detach().copy_(initial[name])
    model.apply(_reset)


def bare_parameters(model: nn.Module) -> dict[str, nn.Parameter]:
    """The trainable parameters of modules that cannot reset them, such as position embeddings."""
    return {
        name: parameter
        for prefix, module in model.named_modules()
        for name, parameter in module.named_parameters(prefix, recurse=False)
        if parameter.requires_grad and not _reset_method(module)
    }


def _reset_method(module: nn.Module) -> Callable[[], None] | None:
    return getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None))


def _reset(module: nn.Module) -> None:
    trains = [parameter.requires_grad for parameter in module.parameters(recurse=False)]
    if (any(trains) or not trains) and (reset := _reset_method(module)):
        reset()


def hold_batch_statistics(model: nn.Module) -> None:
    """Stop batch norm from replacing the old data's statistics with the new data's."""
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.eval()
