"""Measure updates of four tables on a later period, and rewrite their part of the results page.

python scripts/later_periods.py FOLDER [--seeds 3] [--only periods chain rise refusals]

A finished measurement is kept in FOLDER, so the same command goes on where it stopped.
"""

import argparse
import logging
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from own_data import Results, remembered
from pages import DOCS, replace_block, spread, table
from sklearn.metrics import log_loss, mean_absolute_error

import retain
from retain.data.images import data_root

TARGETS = {
    "birds": "severe",
    "hotel": "avg_price_per_room",
    "houses": "price",
    "flights": "arr_delay",
}
UNITS = {  # the loss, its scale and its digits
    "birds": ("log loss", 1, 4),
    "hotel": ("MAE", 1, 1),
    "houses": ("MAE in $1,000", 1e-3, 1),
    "flights": ("MAE", 1, 1),
}
METHODS = {
    "mean": "A constant: the mean",
    "median": "A constant: the median",
    "old": "`fit` on the old period",
    "update": "**then `update`**",
    "both": "`fit` on both periods",
    "continued": "LightGBM, continued",
    "refitted": "LightGBM through `retain.update`",
    "trees": "LightGBM on both periods",
}
TESTS = ("old_test", "new_test", "later")
UPDATES = 20
RISE = 1.3
REFUSAL_SEEDS = 10
BIN_EDGES = (0, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 1)


@cache
def read(name: str, part: str) -> pd.DataFrame:
    if part == "both":
        return pd.concat([read(name, "old"), read(name, "new")], ignore_index=True)
    return pd.read_csv(data_root() / "drift" / name / f"{part}.csv")


def fitted(folder: Path, name: str, part: str, seed: int) -> retain.Model:
    path = folder / f"{name}-{part}-{seed}.retain"
    if not path.exists():
        retain.fit(read(name, part), TARGETS[name], seed=seed).save(path)
    return retain.load(path)


def predict(model: Any, frame: pd.DataFrame, name: str) -> np.ndarray:
    if not isinstance(model, retain.Model):
        frame = for_trees(frame, name)[0]
    return model.predict_proba(frame)[:, 1] if name == "birds" else model.predict(frame)


def loss(predictions: np.ndarray, frame: pd.DataFrame, name: str) -> float:
    metric = log_loss if name == "birds" else mean_absolute_error
    return float(metric(frame[TARGETS[name]], predictions))


def losses(model: Any, name: str) -> list[float]:
    return [loss(predict(model, read(name, t), name), read(name, t), name) for t in TESTS]


def for_trees(frame: pd.DataFrame, name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Native categories, and the date as its day number, weekday and day of the year."""
    inputs = frame.drop(columns=[TARGETS[name], "remarks"], errors="ignore")
    dates = pd.to_datetime(inputs.pop("arrival_date" if name == "hotel" else "date"))
    for column in inputs.select_dtypes(exclude="number"):
        known = pd.Index(read(name, "both")[column].dropna().unique())
        inputs[column] = pd.Categorical.from_codes(known.get_indexer(inputs[column]), known)
    days = (dates - pd.Timestamp(0)).dt.days
    inputs = inputs.assign(day=days, weekday=dates.dt.day_of_week, day_of_year=dates.dt.day_of_year)
    return inputs, frame[TARGETS[name]]


def boosted(name: str, part: str, seed: int, start: Any = None) -> Any:
    """Stopped early on a random 15% of the rows."""
    inputs, targets = for_trees(read(name, part), name)
    aside = np.random.default_rng(seed).random(len(inputs)) < 0.15
    kind = lightgbm.LGBMClassifier if name == "birds" else lightgbm.LGBMRegressor
    model = kind(n_estimators=2000, learning_rate=0.05, random_state=seed, n_jobs=1, verbose=-1)
    return model.fit(
        inputs[~aside],
        targets[~aside],
        eval_X=inputs[aside],
        eval_y=targets[aside],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
        init_model=start,
    )


def measure_periods(folder: Path, name: str, seed: int) -> dict[str, Any]:
    old, trees = fitted(folder, name, "old", seed), boosted(name, "old", seed)
    models = {
        "old": old,
        "update": old.update(read(name, "new"), seed=seed),
        "both": fitted(folder, name, "both", seed),
        "continued": boosted(name, "new", seed, trees),
        "trees": boosted(name, "both", seed),
    }
    sketch = retain.sketch(*for_trees(read(name, "old"), name), model=trees)
    models["refitted"] = retain.update(
        trees.set_params(n_estimators=trees.best_iteration_),
        *for_trees(read(name, "new"), name),
        sketch=sketch,
        seed=seed,
        overrides=["holdout=0"],
    ).model
    results: dict[str, Any] = {key: losses(model, name) for key, model in models.items()}
    for constant in ["mean"] if name == "birds" else ["mean", "median"]:
        value = read(name, "both")[TARGETS[name]].agg(constant)
        tests = [read(name, test) for test in TESTS]
        results[constant] = [loss(np.full(len(test), value), test, name) for test in tests]
    if name == "birds":
        results["probabilities"] = {
            key: predict(models[key], read(name, "later"), name).round(5).tolist()
            for key in ("update", "continued")
        }
    return results


def measure_chain(folder: Path, seed: int) -> dict[str, Any]:
    model = fitted(folder, "hotel", "old", seed)
    new = read("hotel", "new").sort_values("arrival_date", kind="stable")
    for rows in np.array_split(np.arange(len(new)), UPDATES):
        model = model.update(new.iloc[rows], seed=seed)
    both = fitted(folder, "hotel", "both", seed)
    return {"chain": losses(model, "hotel"), "both": losses(both, "hotel")}


def measure_rise(folder: Path, is_dated: bool, seed: int) -> dict[str, Any]:
    old = (
        fitted(folder, "houses", "old", seed)
        if is_dated
        else retain.fit(read("houses", "old"), "price", drop="date", seed=seed)
    )
    parts = (read("houses", part) for part in ("new", "new_test", "later"))
    new, *tests = (frame.assign(price=RISE * frame["price"]) for frame in parts)
    results: dict[str, Any] = {}
    for strategy in ("sampling", "finetune"):
        model = old.update(new, seed=seed, overrides=[f"strategy={strategy}"])
        results[strategy] = [model.evaluate(test)["mae"] for test in tests]
        results[f"{strategy} notes"] = model.report.notes
    return results


def measure_refusals(folder: Path, name: str, fits: int, seed: int) -> dict[str, Any]:
    model, new = fitted(folder, name, "old", seed % fits), read(name, "new")
    shuffled = np.random.default_rng(seed).permutation(new[TARGETS[name]])
    results = {}
    for key, frame in {"true": new, "shuffled": new.assign(**{TARGETS[name]: shuffled})}.items():
        try:
            model.update(frame, seed=seed)
            results[key] = False
        except retain.RetainError as error:
            if "--force" not in str(error):
                raise
            results[key] = True
    return results


def cells(runs: Results, key: str, name: str) -> list[str]:
    columns = zip(*(run[key] for run in runs), strict=True)
    return [spread(values, *UNITS[name][1:]) for values in columns]


def excess(runs: Results, ours: str, theirs: str, *tests: int) -> str:
    first, second = (fmean(r[key][t] for r in runs for t in tests) for key in (ours, theirs))
    return f"{first / second - 1:+.1%}"


def period_blocks(results: dict[str, Results]) -> dict[str, str]:
    scores, gaps = [], []
    for name, runs in results.items():
        for key in filter(runs[0].__contains__, METHODS):
            title = f"{name}, {UNITS[name][0]}" if key == "mean" else ""
            scores.append([title, METHODS[key], *cells(runs, key, name)])
        best = min({"mean", "median"} & runs[0].keys(), key=lambda key: runs[0][key][2])
        pairs = [("continued", 0), ("continued", 2), (best, 2)]
        gaps.append([name, *(excess(runs, "update", *pair) for pair in pairs)])
    against = ["Continued LightGBM, old", "Continued LightGBM, later", "The better constant, later"]
    return {
        "periods": table(["Table", "Model", "Old", "New", "Later"], scores),
        "period-gaps": table(["Table", *against], gaps),
    }


def chain_block(runs: Results) -> str:
    names = {"chain": "`fit`, then twenty updates", "both": "`fit` on both periods"}
    rows = [[name, *cells(runs, key, "hotel")] for key, name in names.items()]
    rows.append(["Difference", *(excess(runs, "chain", "both", test) for test in range(3))])
    together = excess(runs, "chain", "both", 0, 1)
    return (
        table(["Model", "Old", "New", "Later"], rows)
        + f"\n\nOver old and new rows together, the difference is {together}."
    )


def rise_block(results: dict[str, Results]) -> str:
    rows = []
    for title, runs in results.items():
        noted = sum(any("contradict" in note for note in run["sampling notes"]) for run in runs)
        rows.append(
            [title, "`update`", *cells(runs, "sampling", "houses"), f"{noted} of {len(runs)}"]
        )
        rows.append(["", "`strategy=finetune`", *cells(runs, "finetune", "houses"), ""])
    return table(["Columns", "Update", "New", "Later", "Reports that say so"], rows)


def refusals_block(results: dict[str, Results]) -> str:
    rows = [
        [name, *(f"{sum(run[key] for run in runs)} of {len(runs)}" for key in ("shuffled", "true"))]
        for name, runs in results.items()
    ]
    return table(["Table", "Shuffled targets refused", "True targets refused"], rows)


def plot_reliability(runs: Results, path: Path) -> None:
    figure = Figure(figsize=(5.5, 4.5), layout="constrained")
    axes, truth = figure.subplots(), read("birds", "later")["severe"]
    axes.plot([1e-3, 1], [1e-3, 1], ":", color="grey", label="calibrated")
    for key, label in {"update": "retain, updated", "continued": "LightGBM, continued"}.items():
        frame = pd.concat(
            pd.DataFrame({"predicted": run["probabilities"][key], "severe": truth}) for run in runs
        )
        bins = frame.groupby(pd.cut(frame["predicted"], BIN_EDGES), observed=True)
        means, rows = bins.mean(), bins.size() / len(runs)  # the seeds share their rows
        error = np.sqrt(means["severe"] * (1 - means["severe"]) / rows)
        axes.errorbar(
            means["predicted"], means["severe"], error, marker="o", capsize=3, label=label
        )
    axes.set(xscale="log", yscale="log", xlim=(1e-3, 1), ylim=(1e-3, 1))
    axes.set(xlabel="Predicted probability", ylabel="Share that was severe")
    axes.set_title("Bird strikes, 1997–99")
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parts = ["periods", "chain", "rise", "refusals"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    folder, blocks = options.folder, {}
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    logging.getLogger("retain").disabled = True

    def over_seeds(measure: Any, *arguments: Any, seeds: int = options.seeds) -> Results:
        name = "-".join(map(str, [measure.__name__, *arguments]))
        run = partial(measure, folder, *arguments)
        return [remembered(folder / f"{name}-{s}.json", partial(run, s)) for s in range(seeds)]

    if "periods" in options.only:
        results = {name: over_seeds(measure_periods, name) for name in TARGETS}
        blocks |= period_blocks(results)
        plot_reliability(results["birds"], DOCS / "figures" / "reliability.png")
    if "chain" in options.only:
        blocks["hotel-chain"] = chain_block(over_seeds(measure_chain))
    if "rise" in options.only:
        columns = {"All": True, "Without the date": False}
        blocks["rise"] = rise_block({c: over_seeds(measure_rise, d) for c, d in columns.items()})
    if "refusals" in options.only:
        blocks["refusals"] = refusals_block(
            {
                n: over_seeds(measure_refusals, n, options.seeds, seeds=REFUSAL_SEEDS)
                for n in TARGETS
            }
        )
    for name, block in blocks.items():
        replace_block(DOCS / "own-data-results.md", name, block)


if __name__ == "__main__":
    main()
