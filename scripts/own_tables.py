"""Four real tables with a shift, each cut into old and new rows for training and for testing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from retain.data.images import data_root


@dataclass(frozen=True)
class Shift:
    """Rows are tested together with the rest of their `group`: a speaker, a day, or none."""

    frame: pd.DataFrame
    target: str
    task: str
    is_new: np.ndarray
    is_test: np.ndarray
    group: np.ndarray

    def for_validation(self, seed: int) -> "Shift":
        """Drops the test rows, and tests on a quarter of the remaining groups instead."""
        kept = ~self.is_test
        group, is_new = self.group[kept], self.is_new[kept]
        generator = np.random.default_rng(seed)
        sides = [generator.permutation(np.unique(group[is_new == side])) for side in (False, True)]
        is_test = np.isin(group, np.concatenate([groups[::4] for groups in sides]))
        return replace(self, frame=self.frame[kept], is_new=is_new, is_test=is_test, group=group)

    def parts(self) -> dict[str, pd.DataFrame]:
        new, test = self.is_new, self.is_test
        masks = {
            "old": ~new & ~test,
            "new": new & ~test,
            "both": ~test,
            "old_test": ~new & test,
            "new_test": new & test,
        }
        return {name: self.frame[mask] for name, mask in masks.items()}

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, frame in self.parts().items():
            frame.to_csv(folder / f"{name}.csv", index=False)


def vowel() -> Shift:
    names = ["flag", "speaker", "sex", *(f"f{number}" for number in range(10)), "vowel"]
    frame = pd.read_csv(data_root() / "vowel/vowel-context.data", header=None, names=names)
    flag, speaker, sex = (frame.pop(name).to_numpy() for name in names[:3])
    return Shift(frame, "vowel", "classification", sex == 1, flag == 1, speaker)


def wine() -> Shift:
    red, white = (
        pd.read_csv(data_root() / f"wine-quality/winequality-{kind}.csv", sep=";").drop_duplicates()
        for kind in ("red", "white")
    )
    return _by_row(pd.concat([red, white], ignore_index=True), "quality", "regression", len(red))


def bike() -> Shift:
    frame = pd.read_csv(data_root() / "bike-sharing/hour.csv")
    frame = frame.drop(columns=["instant", "casual", "registered"])
    day = pd.factorize(frame["dteday"])[0]
    return Shift(frame, "cnt", "regression", frame["yr"].to_numpy() == 1, day % 5 == 4, day)


def elec2() -> Shift:
    frame = pd.read_csv(data_root() / "elec2/elec.csv")
    return _by_row(frame, "class", "classification", len(frame) // 2)


def _by_row(frame: pd.DataFrame, target: str, task: str, old_rows: int) -> Shift:
    row = np.arange(len(frame))
    is_test = np.random.default_rng(0).permutation(row) % 5 == 0
    return Shift(frame, target, task, row >= old_rows, is_test, row)


TABLES: dict[str, Callable[[], Shift]] = {
    "vowel": vowel,
    "wine": wine,
    "bike": bike,
    "elec2": elec2,
}
