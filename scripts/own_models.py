"""Users' own models, given the other half of their classes by `retain.update`.

    python scripts/own_models.py FOLDER [--only REGEX] [--validation]

It resumes from FOLDER, and rewrites the tables of docs/own-models-results.md.
"""

import argparse
import json
import re
import statistics
from pathlib import Path

import torch
from own.models import KINDS, old_model
from pages import replace_block, spread, table
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

import retain
from retain.core.networks import outputs_of
from retain.models.cut import find_cut
from retain.models.head import trace

PAGE = Path(__file__).parents[1] / "docs/own-models-results.md"
SEEDS = {"mlp": 5, "cnn": 5, "bert": 3, "resnet": 3}
NAMES = {"mlp": "MLP", "cnn": "CNN", "bert": "MiniLM, Banking77", "resnet": "ResNet-18, CIFAR-100"}
_EXAMPLES, _SINGLE_CLASSES, _UPDATES = 20, 3, 5


@torch.no_grad()
def cached(name: str, model: nn.Module, parts: dict, path: Path) -> tuple[nn.Module, dict]:
    """The model with its encoder as a table of features, and each row as its number there.

    An update sees the same features and the same top, and a dozen updates encode only once.
    """
    kind = KINDS[name]
    cut = find_cut(model, kind.prepare(parts["train"][0][:4]))
    if not path.exists():
        features, numbered = [], {}
        for part, (inputs, labels) in parts.items():
            batches, start = kind.batches(inputs), sum(map(len, features))
            features += [cut.features(kind.prepare(inputs[rows])) for rows in batches]
            numbered[part] = start + torch.arange(len(inputs))[:, None], labels[torch.cat(batches)]
        torch.save((torch.cat(features), numbered), path)
    all_features, numbered = torch.load(path, weights_only=True)
    lookup = nn.Embedding.from_pretrained(all_features)
    return nn.Sequential(lookup, nn.Flatten(), *cut.top), numbered


def head_on_all_rows(model: nn.Module, parts: dict, scored: str) -> Tensor:
    """Its answers. It is a logistic regression, regularised as the validation rows choose."""
    rows = {part: (trace(model, x).features.numpy(), y.numpy()) for part, (x, y) in parts.items()}
    heads = [LogisticRegression(C=c, max_iter=200).fit(*rows["train"]) for c in (0.01, 0.1, 1, 10)]
    best = max(heads, key=lambda head: head.score(*rows["validation"]))
    return torch.from_numpy(best.predict(rows[scored][0]))


def measure(name: str, seed: int, folder: Path, scored: str) -> dict[str, list[float]]:
    """For each way of updating: accuracy on old, new and all classes, and the bytes kept."""
    model, parts = old_model(name, seed, folder), KINDS[name].shuffled(seed)
    parts = {part: parts[part] for part in dict.fromkeys(("train", "validation", scored))}
    if is_pretrained := name in ("bert", "resnet"):
        model, parts = cached(name, model, parts, folder / f"{name}-{seed}-{scored}.pt")
    (x, y), (test_x, test_y) = parts["train"], parts[scored]
    classes = int(y.max()) + 1
    half, options = classes // 2, {"seed": seed, "overrides": ["holdout=0"]}

    def score(answers: Tensor | nn.Module, labels: Tensor = test_y) -> list[float]:
        if isinstance(answers, nn.Module):
            answers = outputs_of(answers, test_x).argmax(1)
        right = (answers == labels).double()
        groups = (labels >= 0) & (labels < half), labels >= half, labels >= 0
        return [100 * float(right[group].mean()) for group in groups]

    def in_updates(count: int, sketch: retain.Sketch | None) -> list[float]:
        updated, kept = model, sketch.nbytes / half if sketch else 0
        for group in torch.arange(half, classes).tensor_split(count):
            rows = torch.isin(y, group)
            result = retain.update(updated, x[rows], y[rows], sketch=sketch, **options)
            updated, sketch = result.model, result.sketch
        return [*score(updated), kept]

    def with_one_class(sketch: retain.Sketch | None) -> list[float]:
        scores = []
        for label in range(half, half + _SINGLE_CLASSES):
            rows = x[y == label][:_EXAMPLES], torch.full((_EXAMPLES,), half)
            labels = torch.where(test_y < half, test_y, torch.where(test_y == label, half, -1))
            scores.append(
                score(retain.update(model, *rows, sketch=sketch, **options).model, labels)
            )
        return [
            *map(statistics.fmean, zip(*scores, strict=True)),
            sketch.nbytes / half if sketch else 0,
        ]

    old = x[y < half], y[y < half]
    sketch = retain.sketch(*old, model=model)
    results = {
        "before": [*score(model), 0],
        "sketch": in_updates(1, sketch),
        "no sketch": in_updates(1, None),
    }
    if name == "cnn" and scored == "validation":  # which chose features as the default
        results["sketch of the pixels"] = in_updates(1, retain.sketch(*old))
    if is_pretrained:
        results |= {
            "exact sketch": in_updates(1, retain.sketch(*old, model=model, epsilon=None)),
            "a head on all rows": [*score(head_on_all_rows(model, parts, scored)), -1],
            "five updates, sketch": in_updates(_UPDATES, sketch),
            "five updates, no sketch": in_updates(_UPDATES, None),
            "one class from 20 rows, sketch": with_one_class(sketch),
            "one class from 20 rows, no sketch": with_one_class(None),
        }
    return results


def rows_of(name: str, runs: list[dict[str, list[float]]]) -> list[list[str]]:
    rows = []
    for way in runs[0]:
        *scores, kept = zip(*(run[way] for run in runs), strict=True)
        cells = [spread(values) for values in scores]
        size = "every row" if kept[0] < 0 else f"{statistics.fmean(kept):,.0f}"
        rows.append(["" if rows else NAMES[name], way, *cells, size])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="run only names such as bert-0 that match")
    parser.add_argument("--validation", action="store_true", help="score validation rows")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    scored, runs = "validation" if given.validation else "test", {name: [] for name in SEEDS}
    for seed in range(max(SEEDS.values())):
        for name in (name for name in SEEDS if seed < SEEDS[name]):
            path = given.folder / f"{name}-{seed}-{scored}.json"
            if not path.exists() and re.search(given.only, path.stem):
                path.write_text(json.dumps(measure(name, seed, given.folder, scored)))
                print(path.stem, path.read_text(), flush=True)
            runs[name] += [json.loads(path.read_text())] if path.exists() else []
    if scored == "test" and all(len(runs[name]) == SEEDS[name] for name in SEEDS):
        header = ["Model", "Update", "Old", "New", "All", "Bytes a class"]
        for section, names in {"pretrained": ("bert", "resnet"), "small": ("mlp", "cnn")}.items():
            rows = [row for name in names for row in rows_of(name, runs[name])]
            replace_block(PAGE, section, table(header, rows))


if __name__ == "__main__":
    main()
