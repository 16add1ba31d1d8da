"""The experiments of Al-Mashouq, Abu-Mostafa and Al-Ghoneim (2001), and their part of the page."""

import math
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
from jobs import Setting
from pages import NOT_MEASURED, Page, spread

from retain import theory
from retain.data.bundled import gaussians
from retain.experiment.folder import load_checkpoint
from retain.reporting import plots

# Name: the paper's error in %, and the overrides.
METHODS = {
    "N1, the old network": ("11", "strategy=frozen"),
    "N2, the new data alone": ("12.58", "strategy=scratch"),
    "joint": ("7.9", "strategy=joint strategy.restart=true"),
    "combine": ("12.58", "strategy=combine"),
    "constraint": ("10", "strategy=constraint"),
    "sampling, old_inputs": ("7.9", "sampler=old_inputs"),
    "sampling, sketch": ("not tried", "sampler=sketch"),
    "finetune": ("not tried", "strategy=finetune"),
}
_SAMPLING, _EVERY_INPUT = "sampling, old_inputs", "every old input"
# A statement, what its first method keeps, and the two methods that it compares.
CLAIMS = (
    ("Sampling improves on the old network", _EVERY_INPUT, _SAMPLING, "N1, the old network"),
    ("Sampling beats the constraint", _EVERY_INPUT, _SAMPLING, "constraint"),
    ("Sampling beats combining", _EVERY_INPUT, _SAMPLING, "combine"),
    ("Sampling is as good as joint training", _EVERY_INPUT, _SAMPLING, "joint"),
)
QUESTIONS = (
    (
        "Is sampling from a sketch as good as joint training?",
        "statistics",
        "sampling, sketch",
        "joint",
    ),
    ("Does it beat the constraint?", "statistics", "sampling, sketch", "constraint"),
    ("Does combining beat the new network alone?", "N1", "combine", "N2, the new data alone"),
)
ALPHAS = (0.1, 0.3, 1, 3, 10)
POINTS = (3, 10, 30, 100, 300)
SAMPLERS = ("old_inputs", "sketch", "inferred", "new_inputs", "uniform")

# The exact moments of the Gaussians of section 4.1.
R1, P1 = [[2, 1], [1, 2]], [1, 1]
R2, P2 = [[2, -1], [-1, 2]], [-1, 1]
W1, W2 = theory.least_squares(R1, P1), theory.least_squares(R2, P2)
OPTIMUM = theory.optimum(R1, P1, R2, P2)
LINEAR = {
    "w₁": ("(1, 1)", W1, "strategy=frozen"),
    "w₂": ("(−1, 1)", W2, "strategy=scratch"),
    "w*": ("(0, 1)", OPTIMUM, "strategy=joint"),
    "combining": ("(0, 2)", theory.combine(W1, W2), "strategy=combine"),
    "constraint, α = 1": ("(0, 2)", theory.constraint(R2, P2, W1), "strategy=constraint"),
    "sampling, R₃ = R₁": ("w*", theory.sampling(R2, P2, W1, R1), "sampler=old_inputs"),
    "sampling, R₃ = R₂": ("w*", theory.sampling(R2, P2, W1, R2), "sampler=new_inputs"),
}


class FirstPaper:
    def __init__(self, root: Path, quick: bool) -> None:
        self.root = root
        self.seeds = 2 if quick else 30
        self.common = "eval.every=null" + (" scenario.steps=10" if quick else "")
        self.linear = {
            name: Setting(f"experiment=linear {self.common} {overrides}", 2 if quick else 5)
            for name, (*_, overrides) in LINEAR.items()
        }
        self.classic = {name: self._setting(overrides) for name, (_, overrides) in METHODS.items()}
        self.worded = {
            name: self._setting(f"{overrides} data.split=worded")
            for name, (_, overrides) in METHODS.items()
        }
        self.alphas = {
            alpha: self._setting(f"strategy=constraint strategy.alpha={alpha}")
            if alpha != 1
            else self.classic["constraint"]
            for alpha in (ALPHAS[1:3] if quick else ALPHAS)
        }
        self.points = {
            count: self._setting(f"sampler=sketch strategy.points={count}")
            for count in (POINTS[:2] if quick else POINTS)
        }
        self.samplers = {name: self._setting(f"sampler={name}") for name in SAMPLERS}

    def _setting(self, overrides: str) -> Setting:
        return Setting(f"experiment=ionosphere {self.common} {overrides}", self.seeds)

    def settings(self) -> list[Setting]:
        groups = (self.linear, self.classic, self.worded, self.alphas, self.points, self.samplers)
        return [setting for group in groups for setting in group.values()]

    def errors(self, setting: Setting) -> list[float]:
        return [100 * (1 - final) for final in setting.finals(self.root)]

    def parts(self, page: Page) -> dict[str, Any]:
        self._draw_lines(page.figures / "separating-lines.png")
        plotted = [setting for sweep in self._sweeps().values() for setting in sweep.values()]
        if all(setting.runs(self.root) for setting in (*plotted, self.classic["joint"])):
            self._draw_sweeps(page.figures / "ionosphere-sweeps.png")
        return {
            "seeds": self.seeds,
            "linear_seeds": self.linear["w*"].seeds,
            "linear": page.table(
                ["Weights", "Paper", "Closed form", "Trained: first", "second"],
                [
                    [name, paper, _vector(exact), *self._trained(self.linear[name])]
                    for name, (paper, exact, _) in LINEAR.items()
                ],
            ),
            "ionosphere": page.table(
                ["Method", "Paper, one run", "Classic split", "Split as worded"],
                [
                    [name, paper]
                    + [spread(self.errors(split[name])) for split in (self.classic, self.worded)]
                    for name, (paper, _) in METHODS.items()
                ],
            ),
            "sweeps": "\n\n".join(
                page.table([name, *map(str, sweep)], [["error, %", *self._spreads(sweep)]])
                for name, sweep in self._sweeps().items()
            ),
            "claims": page.table(
                ["Claim on Ionosphere", "Keeps", "Difference", "Verdict"],
                [self._compare(*claim, "**Holds.**", "**Does not hold.**") for claim in CLAIMS],
            ),
            "questions": page.table(
                ["Our own question", "Keeps", "Difference", "Answer"],
                [self._compare(*question, "Yes", "No") for question in QUESTIONS],
            ),
        }

    def _sweeps(self) -> dict[str, dict[Any, Setting]]:
        return {"α": self.alphas, "sampled points": self.points, "sampler": self.samplers}

    def _spreads(self, sweep: dict[Any, Setting]) -> list[str]:
        return [spread(self.errors(setting)) for setting in sweep.values()]

    def _compare(
        self, text: str, keeps: str, first: str, second: str, yes: str, no: str
    ) -> list[str]:
        """A table row. Joint training only has to be matched; any other method has to be beaten."""
        errors = [self.errors(self.classic[name]) for name in (first, second)]
        if not all(errors):
            return [text, keeps, NOT_MEASURED, NOT_MEASURED]
        differences = np.subtract(*errors)
        mean, error = fmean(differences), stdev(differences) / math.sqrt(len(differences))
        holds = mean <= 2 * error if second == "joint" else mean < -2 * error
        return [text, keeps, f"{mean:+.1f} ± {error:.1f}", yes if holds else no]

    def _trained(self, setting: Setting) -> list[str]:
        weights = []
        for run in setting.runs(self.root):
            checkpoint = load_checkpoint(run.folder / "checkpoint.pt")
            weight = checkpoint["model"]["layers.0.weight"][0].numpy()
            kept = checkpoint["strategy"]["_extra_state"]
            if "0/share" in kept:  # two linear networks act as one
                older = kept["0/network/layers.0.weight"][0].numpy()
                weight = theory.combine(older, weight, float(kept["0/share"]))
            weights.append(weight.tolist())
        return [spread(column, digits=3) for column in list(zip(*weights, strict=True)) or ((), ())]

    def _draw_lines(self, path: Path) -> None:
        data = gaussians(seed=0)
        figure, (axes,) = plots.new_figure(4.2, 4.2)
        plots.separating_lines(
            axes,
            {"w₁, old data": W1, "w₂, new data": W2, "w*, both": OPTIMUM},
            [data.train.inputs[data.train_parts == part] for part in (0, 1)],
        )
        figure.savefig(path, dpi=110)

    def _draw_sweeps(self, path: Path) -> None:
        figure, all_axes = plots.new_figure(11, 3.2, columns=3)
        joint = fmean(self.errors(self.classic["joint"]))
        for axes, (name, sweep) in zip(all_axes, self._sweeps().items(), strict=True):
            errors = np.array([self.errors(setting) for setting in sweep.values()])
            bars = errors.std(1, ddof=1) / math.sqrt(self.seeds)
            style = "o" if name == "sampler" else "o-"
            axes.errorbar(list(map(str, sweep)), errors.mean(1), bars, fmt=style, capsize=3)
            axes.axhline(joint, color="grey", linestyle="--", label="joint")
            axes.set_xlabel(name)
            axes.tick_params(axis="x", labelsize=9)
            axes.sharey(all_axes[0]) if axes is not all_axes[0] else axes.legend()
        all_axes[0].set_ylabel("test error, % (± standard error)")
        all_axes[0].autoscale(axis="y")
        figure.savefig(path, dpi=100)


def _vector(weights: np.ndarray) -> str:
    return "({:.3f}, {:.3f})".format(*(weights.round(9) + 0.0))
