"""Attacks on a sketch of standard normal rows, by one who holds its file and knows that much."""

import math

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.distributions import MultivariateNormal

from retain.sketching import Sketch
from retain.sketching.mixture import Mixture

MEMBERS = 1000
OTHERS = 10_000
FALSE_POSITIVES = 0.001
WIDEST_MIXTURE = 100  # wider rows leak enough without the slow test of each component


def moments(mixture: Mixture) -> tuple[Tensor, Tensor]:
    """The mean and covariance that the stored numbers state."""
    return _in_columns(mixture, *mixture.code_moments())


def membership(rows: int, width: int, epsilon: float | None) -> list[float]:
    """The best of three likelihood ratios: of the mixture, of one Gaussian, and of the mean."""
    classes = min(10, math.ceil(MEMBERS / rows))
    sketches = math.ceil(MEMBERS / (classes * rows))
    members, others = [], []
    for _ in range(sketches):
        inputs, labels = torch.randn(classes * rows, width), torch.arange(classes * rows) // rows
        for label, mixture in Sketch.build(inputs, labels, epsilon=epsilon).mixtures.items():
            strangers = torch.randn(max(200, OTHERS // (sketches * classes)), width)
            probes = torch.cat([inputs[labels == label], strangers])
            scores = _scores(mixture, probes)
            scores = (scores - scores[rows:].mean(0)) / scores[rows:].std(0).clamp_min(1e-12)
            members.append(scores[:rows])
            others.append(scores[rows:])
    results = map(success, torch.cat(members).T, torch.cat(others).T)
    return [max(figures) for figures in zip(*results, strict=True)]


def _scores(mixture: Mixture, probes: Tensor) -> Tensor:
    (mean, covariance), ridge = moments(mixture), 0.01 * torch.eye(probes.shape[1])
    centred, lengths = probes - mean, probes.square().sum(1)
    precision = (covariance + ridge).inverse()
    # A noisy sketch has the wrong overall spread, which would reward short or long rows.
    precision /= precision.diagonal().mean()
    whole = single = lengths - (centred @ precision * centred).sum(1)
    if len(mixture.sizes) > 1 and probes.shape[1] <= WIDEST_MIXTURE:
        densities = []
        for index, factor in enumerate(mixture.factors):
            of_codes = factor.T @ factor + mixture.spreads[index].square().diag()
            centre, spread = _in_columns(mixture, mixture.means[index], of_codes)
            component = MultivariateNormal(centre, spread + ridge, validate_args=False)
            densities.append(mixture.sizes[index].log() + component.log_prob(probes))
        whole = torch.stack(densities).logsumexp(0) + lengths / 2
    return torch.stack([whole, single, probes @ mean], 1)


def _in_columns(mixture: Mixture, code: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    span = mixture.columns.span
    covariance = mixture.basis.T @ covariance @ mixture.basis + mixture.noise.square().diag()
    mean = mixture.columns.from_unit(mixture.centre + code @ mixture.basis)
    return mean, span[:, None] * covariance * span


def success(members: Tensor, others: Tensor) -> list[float]:
    """The AUC, and the share of members that score above nearly all others."""
    auc = roc_auc_score([1] * len(members) + [0] * len(others), torch.cat([members, others]))
    return [float(auc), float((members > others.quantile(1 - FALSE_POSITIVES)).float().mean())]


def rare_flag(rows: int, width: int, epsilon: float | None) -> float:
    """A column that is 1 on one row alone has that row as its covariance with the others."""
    inputs = torch.randn(rows, width)
    inputs[:, 0] = torch.arange(rows) == 0
    return _first_row_read_back(inputs, epsilon)


def outlier(rows: int, width: int, epsilon: float | None) -> float:
    """So has a column with one huge value."""
    inputs = torch.randn(rows, width)
    inputs[0, 0] = 1000
    return _first_row_read_back(inputs, epsilon)


def successive_files(rows: int, width: int, epsilon: float | None) -> float:
    """An update of one row moves the mean toward that row."""
    row = torch.randn(1, width)
    before = Sketch.build(torch.randn(rows, width), epsilon=epsilon)
    after = before.merged(row, epsilon=epsilon)
    return _correlation(moments(after.mixtures[0])[0] - moments(before.mixtures[0])[0], row[0])


READ_BACKS = {"Rare flag": rare_flag, "Outlier": outlier, "Successive files": successive_files}


def network_membership(rows: int, width: int) -> list[float]:
    """The usual test on a network alone: it is surer of the labels that it was trained on.

    There are two overlapping classes, and the network is a plain MLP trained to a low loss.
    """
    members, others = [], []
    for _ in range(min(5, math.ceil(MEMBERS / (2 * rows)))):
        labels = torch.arange(2 * rows + OTHERS) % 2
        inputs = torch.randn(len(labels), width) + 2 * labels[:, None] / math.sqrt(width)
        network = nn.Sequential(
            nn.Linear(width, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2)
        )
        optimizer = torch.optim.Adam(network.parameters())
        for batch in torch.randint(2 * rows, (1000, 64)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(inputs[batch]), labels[batch]).backward()
            optimizer.step()
        margins = network(inputs).detach().diff()[:, 0] * (2 * labels - 1)
        members.append(margins[: 2 * rows])
        others.append(margins[2 * rows :])
    return success(torch.cat(members), torch.cat(others))


def _first_row_read_back(inputs: Tensor, epsilon: float | None) -> float:
    _, covariance = moments(Sketch.build(inputs, epsilon=epsilon).mixtures[0])
    return _correlation(covariance[0, 1:], inputs[0, 1:])


def _correlation(guess: Tensor, row: Tensor) -> float:
    return float(torch.stack([guess, row]).double().corrcoef()[0, 1].nan_to_num(0))
