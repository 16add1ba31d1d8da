"""What held-out rows choose for a table's network, and updates that contradict it."""

import numpy as np
import pandas as pd
import pytest
import torch

import retain
from retain.core.rows import Rows
from retain.tables import Schema, read_table
from retain.training.history import History
from retain.updating.learning import set_aside
from retain.updating.recipe import Recipe
from retain.updating.table_replay import Layout

SMALL = ["model.hidden=[32]", "hardware=cpu"]
EXACT = {"epsilon": None, "overrides": ["hardware=cpu"]}


def plane(seed, rows=400, left=-1, rise=0):
    """Values that rise with b, and by a further `rise`, for a from `left` to 1."""
    generator = np.random.default_rng(seed)
    a, b = generator.uniform(left, 1, rows), generator.uniform(-1, 1, rows)
    return pd.DataFrame({"a": a, "b": b, "y": 5 + b + rise + generator.normal(0, 0.1, rows)})


@pytest.fixture(scope="module")
def model():
    return retain.fit(plane(0, 800), "y", epsilon=None, overrides=SMALL)


def test_new_rows_win_where_they_lie_and_the_old_knowledge_stays_elsewhere(model):
    updated = model.update(plane(1, left=0.3, rise=2), **EXACT)
    answers = updated.predict(pd.DataFrame({"a": [-0.7, 0.7], "b": 0.0}))
    assert answers == pytest.approx([5, 7], abs=0.2)
    assert "contradict" in updated.report.notes[0] and updated.report.chosen["old_share"] < 0.25
    assert updated.report.metrics["held_out"]["before"]["bias"] == pytest.approx(-2, abs=0.1)


def test_more_of_the_same_is_neither_noted_nor_refused(model):
    report = model.update(plane(1), **EXACT).report
    assert report.notes == [] and "old_share" not in report.chosen


def test_shuffled_targets_are_refused_unless_forced(model):
    shuffled = plane(1).assign(y=plane(2)["y"])
    with pytest.raises(retain.RetainError, match=r"shuffled.*--force"):
        model.update(shuffled, **EXACT)
    assert "shuffled" in model.update(shuffled, force=True, **EXACT).report.notes[0]


def test_a_table_of_mostly_one_class_is_no_change_of_concept():
    def overlapping(seed, positives):
        generator = np.random.default_rng(seed)
        y = generator.random(500) < positives
        return pd.DataFrame({"x": generator.normal(y, 1), "y": y})

    model = retain.fit(overlapping(0, 0.3), "y", epsilon=None, overrides=SMALL)
    assert "old_share" not in model.update(overlapping(1, 0.95), **EXACT).report.chosen


def test_noise_is_not_learned_and_a_fine_pattern_is():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.uniform(-1, 1, (500, 12))).add_prefix("x")
    noise = retain.fit(frame.assign(y=generator.random(500) < 0.2), "y", overrides=SMALL)
    wave = retain.fit(frame[["x0"]].assign(y=np.sin(5 * frame["x0"])), "y", overrides=SMALL)
    assert noise.report.chosen["weight_decay"] > 10 * wave.report.chosen["weight_decay"]
    assert noise.predict_proba(-frame)[:, 1].std() < 0.1 and "constant" in noise.report.notes[0]
    assert wave.report.held_out.after < 0.15 and "target_bend" not in wave.report.chosen


def test_a_heavy_tailed_target_is_transformed_and_predicted_in_its_own_units():
    frame = plane(0)
    frame["y"] = np.exp(2.5 * (frame["y"] + frame["a"]) - 8)
    model = retain.fit(frame, "y", overrides=[*SMALL, "holdout=0"])
    assert model.schema.target_bend == model.report.chosen["target_bend"]
    assert np.median(model.predict(frame) / frame["y"]) == pytest.approx(1, abs=0.1)
    assert model.report.held_out is None


def test_a_third_of_the_held_out_rows_are_the_latest():
    times = torch.randperm(300, generator=torch.Generator().manual_seed(0)).float()
    aside = set_aside(Rows(times[:, None], torch.zeros(300, 1)), 0.2, 0, times)
    assert aside.sum() == 60 and aside[times >= 280].all() and aside[times < 140].any()


def test_rough_samples_become_rows_that_the_schema_could_give():
    days = pd.date_range("2020-01-01", periods=60)
    frame = pd.DataFrame({"day": days, "town": ["a", "b", "c"] * 20, "y": np.arange(60.0)})
    table = read_table(frame, target="y")
    schema = Schema.infer(table, "y")
    real = torch.from_numpy(schema.inputs(table))
    torch.manual_seed(0)
    layout = Layout(schema, 0, schema.width)
    repaired = layout.repaired(real + 0.3 * torch.randn_like(real))
    date = layout.column_of(layout.trends[0])
    towns = repaired[:, [place for place in range(schema.width) if place not in date]]
    assert (repaired[:, None, date] - real[:, date]).abs().amax(2).amin(1).median() < 1e-5
    assert set(towns.unique().tolist()) == {0, 1} and towns.sum(1).max() == 1
    assert torch.allclose(layout.repaired(real), real, atol=1e-5)


def test_a_rise_carries_over_to_a_season_that_the_new_rows_lack():
    def sales(first, last, rise):
        days = pd.date_range(first, last).repeat(2)
        return pd.DataFrame({"day": days, "y": rise - np.cos(days.day_of_year / 365 * 2 * np.pi)})

    model = retain.fit(sales("2020-01-01", "2020-12-31", 0), "y", epsilon=None, overrides=SMALL)
    model = model.update(sales("2021-01-01", "2021-03-31", 1), **EXACT)
    assert model.evaluate(sales("2021-06-01", "2021-08-31", 1))["mae"] < 0.2
    assert model.evaluate(sales("2020-06-01", "2020-08-31", 0))["mae"] < 0.2


def test_a_small_table_can_overrule_the_old_model(model):
    updated = model.update(plane(1, rows=80, rise=2), **EXACT)
    assert updated.evaluate(plane(2, rise=2))["mae"] < 0.3 and "win" in updated.report.notes[0]


def test_the_old_model_is_scored_with_a_column_that_is_being_retired(model):
    new, old = plane(1, rows=100).drop(columns="b"), plane(2)
    report = model.update(new, retire="b", check=old, force=True, **EXACT).report
    assert report.check.before == pytest.approx(model.evaluate(old)["rmse"])
    assert not any("contradict" in note for note in report.notes)


def test_a_target_that_is_mostly_zero_is_not_transformed():
    frame = plane(0, rows=200)
    frame["y"] = np.exp(2 * frame["y"]) * (frame.index % 7 == 0)
    assert retain.fit(frame, "y", epsilon=None, overrides=SMALL).schema.target_bend is None


def test_a_class_that_comes_late_is_mostly_left_to_the_trial():
    times = torch.arange(300.0)
    aside = set_aside(Rows(times[:, None], (times >= 285).long()), 0.2, 0, times)
    assert aside.sum() == 60 and 1 <= aside[285:].sum() <= 4


def test_time_is_not_the_date_of_birth():
    days = pd.to_timedelta(np.random.default_rng(0).permutation(60), "D")
    dates = {"born": pd.Timestamp("1980") + 99 * days[::-1], "ordered": pd.Timestamp("2020") + days}
    table = read_table(pd.DataFrame(dates).assign(y=np.arange(60.0)), target="y")
    schema = Schema.infer(table, "y")
    trend = Layout(schema, 0, schema.width).time(torch.from_numpy(schema.inputs(table)))
    assert schema.encoding[trend].column == "ordered"


def test_a_rise_that_is_small_beside_the_noise_is_not_averaged_away():
    def noisy(seed, rise):
        frame = plane(seed, 3000, rise=rise)
        return frame.assign(y=frame["y"] + np.random.default_rng(seed + 9).normal(0, 1, 3000))

    model = retain.fit(noisy(0, 0), "y", epsilon=None, overrides=SMALL)
    updated = model.update(noisy(1, 0.8), **EXACT)
    assert updated.evaluate(plane(2, rise=0.8))["bias"] == pytest.approx(0, abs=0.2)


def test_a_small_update_trains_for_fewer_stages():
    rows = Rows(torch.zeros(200, 3), torch.zeros(200, 1))
    long, short = (Recipe.stages(rows, History(rows=old)) for old in (1000, 5000))
    assert [stage.steps for stage in short] == [stage.steps for stage in long[:3]] and len(long) > 3


@pytest.mark.parametrize(("turn", "is_overruled"), [(0.5, False), (2.5, True)])
def test_only_a_real_change_of_concept_overrules_the_old_classes(turn, is_overruled):
    def sides(seed, rows, angle):
        generator = np.random.default_rng(seed)
        a, b = generator.normal(size=(2, rows))
        logits = 3 * (a * np.cos(angle) + b * np.sin(angle))
        return pd.DataFrame({"a": a, "b": b, "y": generator.logistic(size=rows) < logits})

    model = retain.fit(sides(0, 6000, 0), "y", epsilon=None, overrides=SMALL)
    chosen = model.update(sides(1, 3000, turn), force=True, **EXACT).report.chosen
    assert ("old_share" in chosen) == is_overruled
