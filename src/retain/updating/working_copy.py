"""A copy of a user's model that takes float32 rows and gives a logit for each class."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from retain.core.errors import RetainError, one_line
from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.models.calling import logits_of
from retain.models.copying import copied
from retain.models.head import Trace, add_classes, silence_classes, split_logit, trace

MOST_CLASSES = 1000  # beyond those that the model has; a larger label is likely to be a value
_PROBE_ROWS = 8


class Adapter(nn.Module):
    """Float32 rows in and float32 [n, outputs] out, with a logit for each of two classes."""

    def __init__(self, network: nn.Module, dtype: torch.dtype, single_logit: bool) -> None:
        super().__init__()
        self.network, self.dtype, self.single_logit = network, dtype, single_logit

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = logits_of(self.network(inputs.to(self.dtype))).float().reshape(len(inputs), -1)
        return nn.functional.pad(outputs, (1, 0)) if self.single_logit else outputs


class WorkingCopy:
    """A copy on the CPU, widened for the classes of `rows`. Train `adapted`, then `finished`."""

    def __init__(self, model: nn.Module, rows: Rows) -> None:
        self.network = copied(model)
        first = next(p for p in self.network.parameters() if p.is_floating_point())
        self.device, self._dtypes = first.device, [p.dtype for p in self._state()]
        self.network.cpu().eval()
        for tensor in self._state():
            if tensor.dtype in (torch.float16, torch.bfloat16):  # too coarse for small steps
                tensor.data = tensor.data.float()
        self._dtype = first.dtype

        outputs = self._probe(rows.inputs)
        width = outputs[0].numel()
        if rows.targets.is_floating_point():
            self.objective = _regression(width, rows.targets)
            self.old_outputs = width
        else:
            self._require_logits(outputs)
            self.old_outputs = max(width, 2)
            classes = max(self.old_outputs, int(rows.targets.max()) + 1)
            self.objective = Objective.classification(classes)
            if classes > self.old_outputs:
                outputs = self._widen(classes, rows.inputs)
        self.widths = width, outputs[0].numel()  # of the model's outputs, before and after
        single_logit = outputs[0].numel() < self.objective.outputs
        is_plain = outputs is self._trace.outputs and outputs.ndim == 2
        is_plain &= outputs.dtype == self._dtype == torch.float32
        self.adapted = (
            self.network
            if is_plain and not single_logit
            else Adapter(self.network, self._dtype, single_logit)
        )

    def require_clear_task(self, targets: Tensor) -> None:
        if (
            self.widths[0] == 1
            and targets.is_floating_point()
            and targets.unique().tolist() == [0, 1]
        ):
            raise RetainError(
                "the model has one output and the targets are 0.0 and 1.0, so they could be "
                'classes or amounts: give task="classification" or task="regression"'
            )
        if self.widths[0] == 1 and (classes := self.objective.classes or 0) > 3:
            raise RetainError(
                f"the model has one output and the targets reach {classes - 1}, so they could "
                'be classes or amounts: give task="classification" or task="regression"'
            )

    def silence(self, learned: Sequence[int] | None) -> None:
        if learned is not None and (head := self._head_of_width(self.objective.outputs)):
            silence_classes(head, list(learned))

    def finished(self) -> nn.Module:
        """The network in evaluation mode, with the types and on the device that it came with."""
        self.network.zero_grad()
        for tensor, dtype in zip(self._state(), self._dtypes, strict=True):
            tensor.data = tensor.data.to(dtype)
        return self.network.to(self.device).eval()

    def _state(self) -> list[Tensor]:
        return [*self.network.parameters(), *self.network.buffers()]

    def _probe(self, inputs: Tensor) -> Tensor:
        """The outputs for a few rows."""
        try:
            self._trace: Trace = trace(
                self.network, inputs[torch.arange(_PROBE_ROWS) % len(inputs)].to(self._dtype)
            )
        except (RuntimeError, TypeError, ValueError, IndexError, AssertionError) as error:
            raise RetainError(
                f"the model cannot take float rows of shape {list(inputs.shape[1:])}: "
                + one_line(error)
            ) from error
        outputs = logits_of(self._trace.outputs)
        if outputs.shape[:1] != (_PROBE_ROWS,):
            raise RetainError("the model should return one tensor, with a row for each input")
        if not outputs.isfinite().all():
            raise RetainError("the model's outputs are NaN or infinite before any training")
        return outputs

    def _require_logits(self, outputs: Tensor) -> None:
        logits, outputs = self._trace.head_outputs.flatten(), outputs.reshape(_PROBE_ROWS, -1)
        squashed = logits.numel() == outputs.numel() and torch.allclose(
            logits.sigmoid(), outputs.flatten()
        )
        normalised = outputs.min() >= 0 and (outputs.sum(1) - 1).abs().max() < 1e-5
        if squashed or normalised:
            raise RetainError(
                "the model returns probabilities; pass it without its last softmax or sigmoid"
            )

    def _head_of_width(self, width: int) -> nn.Linear | None:
        head = self._trace.head
        return head if head and head.out_features == width and self._trace.has_plain_head else None

    def _widen(self, classes: int, inputs: Tensor) -> Tensor:
        problem = f"the label {classes - 1} is beyond the model's {self.old_outputs} classes"
        if classes > self.old_outputs + MOST_CLASSES:
            raise RetainError(f"{problem} by over {MOST_CLASSES}; for values, set the task")
        if head := self._head_of_width(self.old_outputs) or self._head_of_width(1):
            if head.out_features == 1:
                split_logit(head)
            add_classes(head, classes)
            try:
                if (outputs := self._probe(inputs))[0].numel() == classes:
                    return outputs
            except RetainError:
                pass  # a later layer depends on the width
        raise RetainError(f"{problem}, and it does not end in a trainable nn.Linear to widen")


def _regression(outputs: int, targets: Tensor) -> Objective:
    if outputs != targets.shape[1]:
        raise RetainError(
            f"the model gives {outputs} outputs a row and the targets hold {targets.shape[1]}; "
            "float targets mean regression, so for classes pass integers or set the task"
        )
    return Objective.regression(outputs)
