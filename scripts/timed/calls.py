"""Time one call in Python, and print its seconds. Each function prepares a call for some rows."""

import sys
import time

import joblib
import pandas as pd
from alternatives import pipeline
from lightgbm import LGBMClassifier
from sklearn.neural_network import MLPClassifier

import retain

OLD = pd.read_csv("old.csv")


def split(rows):
    return rows.drop(columns="label"), rows["label"]


def fit(rows):
    return lambda: retain.fit(rows, "label", task="classification")


def fit_rival(rows):
    return lambda: pipeline().fit(*split(rows))


def update(rows):
    model = retain.load("128.retain")
    return lambda: model.update(rows)


def update_rival(rows):
    return fit_rival(pd.concat([OLD, rows]))


def predict(rows):
    model = retain.load("128.retain")
    return lambda: model.predict(rows)


def predict_rival(rows):
    model, (inputs, _) = joblib.load("old.joblib"), split(rows)
    return lambda: model.predict(inputs)


def partial_fit(rows):
    classifier = retain.RetainClassifier().fit(*split(OLD[:1000]))
    classifier.partial_fit(*split(OLD[1000:1100]))
    return lambda: classifier.partial_fit(*split(rows))


def partial_fit_rival(rows):
    classifier = MLPClassifier((128, 128)).partial_fit(*split(OLD[:1000]), classes=range(5))
    return lambda: classifier.partial_fit(*split(rows))


def trees(rows):
    old, sketch = LGBMClassifier(verbose=-1).fit(*split(OLD)), retain.sketch(*split(OLD))
    return lambda: retain.update(old, *split(rows), sketch=sketch)


def trees_rival(rows):
    return lambda: LGBMClassifier(verbose=-1).fit(*split(pd.concat([OLD, rows])))


if __name__ == "__main__":
    prepare, table = globals()[sys.argv[1]], pd.read_csv(sys.argv[2])
    if not sys.argv[1].startswith("trees"):
        prepare(OLD[-100:])()  # so that whatever is imported on first use is not timed
    call = prepare(table)
    began = time.perf_counter()
    call()
    print(time.perf_counter() - began)
