"""Updating scikit-learn, LightGBM and XGBoost estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from torch import nn

import retain
from retain.updating.frame_encoding import FrameEncoding

PRICES = {"Oslo": 10, "Lima": 20, "Rome": 30}


def shops(towns, seed, rows=300):
    generator = np.random.default_rng(seed)
    town, size = generator.choice(towns, rows), generator.uniform(0, 1, rows)
    size[::10] = np.nan
    frame = pd.DataFrame({"town": pd.Categorical(town), "size": size})
    return frame, np.array([PRICES[name] for name in town]) + np.nan_to_num(size)


@pytest.mark.parametrize(
    ("library", "name", "options"),
    [
        ("lightgbm", "LGBMRegressor", {"verbose": -1}),
        ("xgboost", "XGBRegressor", {"enable_categorical": True}),
    ],
)
def test_boosted_trees_gain_a_category_and_keep_the_old_ones(library, name, options, tmp_path):
    old, test = shops(["Oslo", "Lima"], 0), shops(list(PRICES), 2)
    make = getattr(pytest.importorskip(library), name)
    model = make(n_estimators=20, learning_rate=0.3, n_jobs=1, **options).fit(*old)
    before = model.predict(old[0])
    retain.sketch(*old).save(tmp_path / "old.sketch")
    sketch = retain.Sketch.load(tmp_path / "old.sketch")
    result = retain.update(model, *shops(["Rome"], 1), sketch=sketch, check=old)
    assert np.abs(result.model.predict(test[0]) - test[1]).mean() < 0.5
    assert type(result.model) is type(model) and (model.predict(old[0]) == before).all()
    assert result.report.held_out.before > 5 > 0.5 > result.report.held_out.after
    assert result.sketch.epsilon == 5 and result.sketch.shape == (5,)


def test_a_pipeline_gains_named_classes_over_two_updates():
    def table(towns, seed):
        frame = shops(towns, seed)[0].fillna({"size": 0}).astype({"town": str})
        return frame, "near " + frame["town"]

    encoder = make_column_transformer((OneHotEncoder(), ["town"]))
    old = table(["Oslo", "Lima"], 0)
    model, sketch = make_pipeline(encoder, LogisticRegression()).fit(*old), retain.sketch(*old)
    for seed, towns in enumerate([["Rome"], ["Lima"]], 1):
        frame, labels = table(towns, seed)
        result = retain.update(model, frame[["size", "town"]], labels, sketch=sketch)
        model, sketch = result.model, result.sketch
    assert model.score(*table(list(PRICES), 3)) == 1


def test_arrays_serve_too_and_shuffled_targets_are_refused():
    old, new = np.random.default_rng(0).normal(size=(2, 300, 2))
    model, sketch = LinearRegression().fit(old, old @ [1, 2]), retain.sketch(old, epsilon=None)
    assert retain.update(model, new, new @ [1, 2], sketch=sketch).model.coef_ == pytest.approx(
        [1, 2]
    )
    with pytest.raises(retain.RetainError, match="shuffled"):
        retain.update(model, new, old @ [1, 2], sketch=sketch)
    with pytest.raises(retain.RetainError, match="sketch"):
        retain.update(model, new, new @ [1, 2])
    with pytest.raises(retain.RetainError, match="only numbers"):
        words = retain.sketch(pd.DataFrame(old).assign(colour="red"))
        retain.update(nn.Linear(2, 1), new, new @ [1, 2], sketch=words)


def test_a_frame_comes_back_with_its_values_and_types_and_rare_values_are_not_stored():
    frame = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=20, tz="UTC"),
            "count": np.arange(20, dtype="int8") - 3,
            "gaps": pd.array([1, None] * 10, "Int64"),
            "flag": [True, False] * 10,
            "word": ["Ab", None] * 10,
            7: pd.Categorical([3, 4] * 10),
        }
    )
    encoding = FrameEncoding().extended(frame)
    both = encoding.decode(encoding.encode(frame), frame, np.random.default_rng(0))
    pd.testing.assert_frame_equal(both[:20], frame)
    assert (
        "Zed"
        not in encoding.extended(frame.assign(word=["Zed"] * 4 + ["Ab"] * 16)).model_dump_json()
    )
