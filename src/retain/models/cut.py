"""Cutting any model into a frozen encoder and a trainable top.

One forward pass shows which modules run, and on what. The top is the last of them, as an
`nn.Sequential`. It is accepted only if it gives the model's own outputs from the features alone.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from retain.core.digests import fingerprint
from retain.core.errors import RetainError
from retain.models.calling import Inputs, call

# What a `forward` commonly does between two modules, by a function that no hook sees.
_FUNCTIONS = (nn.Flatten, nn.ReLU, nn.Tanh, nn.GELU, nn.SiLU, nn.Sigmoid, nn.LeakyReLU, nn.ELU)
_OUTPUT_FUNCTIONS = (partial(nn.LogSoftmax, -1), partial(nn.Softmax, -1), partial(nn.Flatten, 0))
# A hidden layer joins the top if its inputs are few enough to sketch and it is quick to train.
_MOST_FEATURES, _MOST_WEIGHTS = 4096, 2**21


@dataclass
class _Call:
    name: str
    module: nn.Module
    inputs: Tensor | None  # None unless the module was given exactly one float tensor
    outputs: Tensor | None = None
    end: int = 0  # the place of the first call that began after this one ended


@dataclass(frozen=True)
class Cut:
    """`top` shares its modules with `model`. `names` has each one's name there, if it has one."""

    model: nn.Module
    layer: str  # the top's first module
    top: nn.Sequential
    names: list[str | None]
    picks_token: bool = False  # the head runs on every token, and the model returns one of them

    @torch.no_grad()
    def features(self, inputs: Inputs) -> Tensor:
        """What enters the top, as float32 on the CPU."""
        given: list[Tensor] = []
        first = self.model.get_submodule(self.layer)
        with first.register_forward_pre_hook(lambda _, values: given.append(values[0].clone())):
            outputs = call(self.model, inputs)
        features = given[-1]
        if self.picks_token:
            places = (first(features) - outputs[:, None]).abs().sum(2).argmin(1)
            features = features[torch.arange(len(places)), places]
        return features.to("cpu", torch.float32)

    def encoder_fingerprint(self) -> str:
        own = tuple(f"{name}." for name in self.names if name)
        return fingerprint(v for k, v in self.model.state_dict().items() if not k.startswith(own))

    def install(self, top: nn.Module) -> None:
        """Give the model the weights of a trained copy of the top, under any name that it has."""
        for own, trained in zip(self.top.modules(), top.modules(), strict=True):
            for name, values in trained.named_parameters(recurse=False):
                setattr(own, name, values)
            if isinstance(own, nn.Linear):
                own.out_features = len(own.weight)


def find_cut(model: nn.Module, inputs: Inputs, layer: str | None = None) -> Cut | None:
    """`model` must be in evaluation mode, and `inputs` a few rows. None if there is no such cut.

    Without a `layer`, the top is the head with the small linear layers that lead up to it.
    """
    calls, outputs = _record(model, inputs)
    if layer is not None:
        if layer not in dict(model.named_modules()):
            last = ", ".join(repr(each.name) for each in calls[-4:])
            raise RetainError(f"the model has no layer {layer!r}; the last to run are {last}")
        starts = [n for n, c in enumerate(calls) if f"{c.name}.".startswith(f"{layer}.")]
        cuts = (_cut_at(model, calls, start, outputs) for start in starts)
        # The features of texts must not depend on their padded length.
        is_text = isinstance(inputs, dict) and "input_ids" in inputs
        return next((c for c in cuts if c and not (is_text and c.features(inputs).ndim > 2)), None)
    found = None
    for start, each in reversed(list(enumerate(calls))):
        if isinstance(each.module, nn.Linear):
            cut = _cut_at(model, calls, start, outputs)
            if cut is None or (found and not _is_small(cut, each.module, each.inputs)):
                break
            found = cut
    return found


def _is_small(cut: Cut, first: nn.Linear, features: Tensor | None) -> bool:
    is_flat = features is not None and features.ndim == 2 and first.in_features <= _MOST_FEATURES
    weights = sum(parameter.numel() for parameter in cut.top.parameters())
    return is_flat and first.weight.requires_grad and weights <= _MOST_WEIGHTS


@torch.no_grad()
def _record(model: nn.Module, inputs: Inputs) -> tuple[list[_Call], Tensor]:
    calls: list[_Call] = []
    running: list[_Call] = []

    def begin(name: str, module: nn.Module, values: Any, named: dict[str, Any]) -> None:
        is_single = len(values) == 1 and not named and torch.is_tensor(values[0])
        given = values[0].clone() if is_single and values[0].is_floating_point() else None
        running.append(_Call(name, module, given))
        calls.append(running[-1])

    def end(_: nn.Module, __: Any, result: Any) -> None:
        finished = running.pop()
        finished.outputs = result.clone() if isinstance(result, Tensor) else None
        finished.end = len(calls)

    hooks = []
    for name, module in list(model.named_modules())[1:]:
        hooks.append(module.register_forward_pre_hook(partial(begin, name), with_kwargs=True))
        hooks.append(module.register_forward_hook(end))
    try:
        return calls, call(model, inputs)
    finally:
        for hook in hooks:
            hook.remove()


def _cut_at(model: nn.Module, calls: list[_Call], start: int, outputs: Tensor) -> Cut | None:
    first, steps = calls[start], list[tuple[str | None, nn.Module]]()
    values, place = first.inputs, start
    while place < len(calls):
        each = calls[place]
        if values is None or each.inputs is None:
            return None
        if (between := _functions_between(values, each.inputs, _FUNCTIONS)) is None:
            return None
        steps += [(None, function) for function in between]
        if not isinstance(each.module, nn.Identity | nn.Dropout):
            steps.append((each.name, each.module))
        values, place = each.outputs, each.end
    if values is None:
        return None
    last = _functions_between(values, outputs, (*_FUNCTIONS, *_OUTPUT_FUNCTIONS))
    picks_token = last is None and len(steps) == 1 and _is_one_token(values, outputs)
    steps += [(None, function) for function in last or ()]
    top = nn.Sequential(*(module for _, module in steps))
    # A module that also runs before the cut would change the features as it trains.
    earlier = {id(each.module) for each in calls[:start] if each.end <= start}
    is_shared = any(id(m) in earlier and list(m.parameters()) for m in top.modules())
    if (last is None and not picks_token) or is_shared or not list(top.parameters()):
        return None
    return Cut(model, first.name, top, [name for name, _ in steps], picks_token)


def _functions_between(values: Tensor, wanted: Tensor, kinds: Any) -> list[nn.Module] | None:
    """None if neither nothing nor one of these functions turns `values` into `wanted`."""
    for function in (nn.Identity(), *(kind() for kind in kinds)):
        if values.ndim > 1 and torch.equal(function(values), wanted):
            return [] if isinstance(function, nn.Identity) else [function]
    return [] if torch.equal(values, wanted) else None


def _is_one_token(values: Tensor, outputs: Tensor) -> bool:
    fits = values.ndim == 3 and outputs.shape == (len(values), values.shape[2])
    return fits and bool((values == outputs[:, None]).all(2).any(1).all())
