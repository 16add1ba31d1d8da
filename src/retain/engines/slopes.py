"""The gradient of a step's loss with respect to the network's outputs, in a few operations.

For the two named losses it is `constant + gain·outputs + Σ scale·softmax(outputs + offset)`.
Everything in that but the outputs is known for a whole chunk of steps before the first is taken.
"""

from collections.abc import Hashable, Iterator, Sequence

import torch
from torch import Tensor

from retain.core.terms import EXCLUDED_LOGIT, Term, row_losses


class Slopes:
    """A step's rows are those of each distinct input in turn; `places` says which is a term's.

    `tables` holds the coefficients, each with the step as its first dimension.
    """

    def __init__(self, terms: Sequence[Term], places: Sequence[int], batch_size: int) -> None:
        self._placed, self._batch_size = list(zip(terms, places, strict=True)), batch_size
        targets = terms[0].targets
        shape = len(targets) // batch_size, max(places) + 1, batch_size, targets.shape[1]
        tables: dict[Hashable, Tensor] = {}

        def table(*name: Hashable) -> Tensor:
            if name not in tables:
                tables[name] = torch.zeros(shape, dtype=torch.float32, device=targets.device)
            return tables[name]

        constant = table("constant")
        masks_at: list[list[int]] = [[] for _ in range(shape[1])]
        self._own_losses = [(term, place) for term, place in self._placed if callable(term.loss)]
        for term, place in self._placed:
            if callable(term.loss):
                continue
            weights, goals, classes = self._by_step(term)
            weights = weights[..., None] * classes
            constant[:, place] -= weights * goals
            if term.loss == "squared_error":
                table("gain")[:, place] += weights
                continue
            # Terms with the same inputs and the same classes share a softmax.
            if id(term.classes) not in masks_at[place]:
                masks_at[place].append(id(term.classes))
            softmax = masks_at[place].index(id(term.classes))
            table("scale", softmax)[:, place] += weights * goals.sum(-1, keepdim=True)
            if term.classes is not None:
                table("offset", softmax)[:, place] = ~classes * EXCLUDED_LOGIT

        self.names = tuple(tables)
        self._softmaxes = max(map(len, masks_at))
        self.tables = [coefficients.flatten(1, 2) for coefficients in tables.values()]
        self.tables += [part for term, _ in self._own_losses for part in self._by_step(term)]

    def at(self, outputs: Tensor, rows: Sequence[Tensor]) -> Tensor:
        """The gradient at `outputs`, in the step whose part of each table is in `rows`."""
        named = dict(zip(self.names, rows, strict=False))
        slopes = named["constant",]
        if ("gain",) in named:
            slopes = slopes.addcmul(named["gain",], outputs)
        for softmax in range(self._softmaxes):
            offset = named.get(("offset", softmax))
            logits = outputs if offset is None else outputs + offset
            slopes = slopes.addcmul(named["scale", softmax], logits.softmax(1))
        if self._own_losses:
            slopes = slopes + self._by_autograd(outputs, iter(rows[len(self.names) :]))
        return slopes

    def mean_loss(self, outputs: Tensor) -> Tensor:
        """Over the chunk, from every step's outputs: [steps, a step's rows, outputs]."""
        parts = [part.flatten(0, 1) for part in outputs.split(self._batch_size, 1)]
        losses = [
            (term.weight * row_losses(term.loss, parts[place], term.targets, term.classes)).mean()
            for term, place in self._placed
        ]
        return torch.stack(losses).sum()

    def _by_step(self, term: Term) -> tuple[Tensor, Tensor, Tensor]:
        """A term's weights in the step's mean, its targets, and its classes."""
        targets, classes = term.targets, term.classes
        weights = term.weight * targets.new_full(targets.shape[:1], 1 / self._batch_size)
        if classes is None:
            classes = targets.new_ones((), dtype=torch.bool)
        steps = -1, self._batch_size
        classes = classes.expand_as(targets).unflatten(0, steps)
        return weights.unflatten(0, steps), targets.unflatten(0, steps), classes

    @torch.enable_grad()
    def _by_autograd(self, outputs: Tensor, rows: Iterator[Tensor]) -> Tensor:
        outputs = outputs.detach().requires_grad_()
        parts, losses = outputs.split(self._batch_size), []
        for term, place in self._own_losses:
            weights, targets, classes = next(rows), next(rows), next(rows)
            losses.append((weights * row_losses(term.loss, parts[place], targets, classes)).sum())
        return torch.autograd.grad(losses, outputs)[0]
