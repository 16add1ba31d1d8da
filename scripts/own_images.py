"""Networks trained in plain PyTorch on Fashion-MNIST 0–4, then given 5–9 by `retain.update`."""

from functools import cache

import torch
from torch import Tensor, nn

import retain
from retain.core.networks import outputs_of
from retain.data.images import images

_BATCH = 128


def mlp() -> nn.Module:
    return nn.Sequential(
        *(nn.Flatten(), nn.Linear(784, 256), nn.ReLU()),
        *(nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 5)),
    )


def cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 8, 3, stride=2, padding=1), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, stride=2, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 5)),
    )


NETWORKS = {"MLP": mlp, "CNN with batch norm": cnn}
WAYS = ("no sketch", "sketch")


@cache
def halves(validation: bool) -> list[tuple[Tensor, Tensor]]:
    """Old and new training rows, then old and new test rows."""
    data = images("fashion-mnist")
    data = data.for_validation(0.1) if validation else data
    parts = [rows[(rows.targets >= 5) == new] for rows in (data.train, data.test) for new in (0, 1)]
    return [(part.inputs, part.targets) for part in parts]


def pretrained(name: str, inputs: Tensor, labels: Tensor, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    network = NETWORKS[name]()
    optimizer = torch.optim.Adam(network.parameters())
    for _ in range(3):
        for rows in torch.randperm(len(inputs)).split(_BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(inputs[rows]), labels[rows]).backward()
            optimizer.step()
    return network


@cache
def old_sketch(validation: bool) -> retain.Sketch:
    return retain.sketch(*halves(validation)[0])


def measure(name: str, seed: int, validation: bool = False) -> dict[str, list[float]]:
    old, new, *tests = halves(validation)
    networks = {"before": pretrained(name, *old, seed)}
    for way in WAYS:
        networks[way] = retain.update(
            networks["before"],
            *new,
            sketch=None if way == "no sketch" else old_sketch(validation),
            seed=seed,
            overrides=["holdout=0"],
        ).model
    return {
        way: [float((outputs_of(network, x).argmax(1) == y).float().mean()) for x, y in tests]
        for way, network in networks.items()
    }
