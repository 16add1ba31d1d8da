"""Is a private sketch of very few rows still better than none?"""

from collections.abc import Callable

import torch
from sklearn.datasets import load_digits, load_wine
from torch import Tensor, nn

import retain


def digits() -> tuple[Tensor, Tensor, int]:
    inputs, labels = map(torch.tensor, load_digits(return_X_y=True))
    return inputs.float() / 16, labels, 5


def cultivars() -> tuple[Tensor, Tensor, int]:
    inputs, labels = map(torch.tensor, load_wine(return_X_y=True))
    return ((inputs - inputs.mean(0)) / inputs.std(0)).float(), labels, 2


# Each gives its inputs, its labels and how many of the classes are old.
DATA: dict[str, Callable[[], tuple[Tensor, Tensor, int]]] = {
    "Digits, 5 + 5 classes": digits,
    "Wine cultivars, 2 + 1": cultivars,
}


def accuracies(name: str, rows: int, seed: int) -> list[float]:
    """With no sketch, the default and an exact one, on all rows but the `rows` a class learned."""
    torch.manual_seed(seed)
    inputs, labels, old_classes = DATA[name]()
    order = torch.randperm(len(labels))
    inputs, labels = inputs[order], torch.randperm(int(labels.max()) + 1)[labels[order]]
    is_train = nn.functional.one_hot(labels).cumsum(0).gather(1, labels[:, None])[:, 0] <= rows
    old, new = (is_train & side for side in (labels < old_classes, labels >= old_classes))
    model = nn.Sequential(nn.Linear(inputs.shape[1], 64), nn.ReLU(), nn.Linear(64, old_classes))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs[old]), labels[old]).backward()
        optimizer.step()
    sketches = [retain.sketch(inputs[old], labels[old], epsilon=epsilon) for epsilon in (5, None)]
    scores = []
    for sketch in (None, *sketches):
        updated = retain.update(
            model, inputs[new], labels[new], sketch=sketch, seed=seed, overrides="holdout=0"
        ).model
        is_right = updated(inputs[~is_train]).argmax(1) == labels[~is_train]
        scores.append(float(is_right.float().mean()))
    return scores
