"""What a user would write without retain. scripts/timings.py runs each in a fresh process.

Each imports only what it needs, as a script of its own would.
"""

import sys


def fit(output: str, *tables: str) -> None:
    import joblib
    import pandas as pd
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rows = pd.concat(map(pd.read_csv, tables))
    labels = rows.pop("label")
    network = MLPClassifier((128, 128), early_stopping=True, random_state=0)
    joblib.dump(make_pipeline(StandardScaler(), network).fit(rows, labels), output)


def predict(model: str, table: str) -> None:
    import joblib
    import pandas as pd

    predictions = joblib.load(model).predict(pd.read_csv(table).drop(columns="label"))
    pd.DataFrame({"prediction": predictions}).to_csv("alternative.csv", index=False)


def evaluate(model: str, table: str) -> None:
    import joblib
    import pandas as pd

    rows = pd.read_csv(table)
    labels = rows.pop("label")
    print(joblib.load(model).score(rows, labels))


def info(model: str) -> None:
    print(load_network(model))


def export(model: str) -> None:
    """With the older exporter, which is the quicker one."""
    import torch

    torch.onnx.export(load_network(model), (torch.zeros(2, 50),), "alternative.onnx", dynamo=False)


def train(steps: str, batch_size: str, optimizer_name: str) -> None:
    """A plain loop over the digits."""
    import torch
    from sklearn.datasets import load_digits
    from torch import nn

    inputs, labels = (torch.tensor(array) for array in load_digits(return_X_y=True))
    inputs = inputs.float() / 16
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = getattr(torch.optim, optimizer_name)(model.parameters(), lr=0.001)
    for index in torch.randint(len(labels), (int(steps), int(batch_size))):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs[index]), labels[index]).backward()
        optimizer.step()


def finetune(arrays: str) -> None:
    """Four passes, as `retain.update` makes. It has no trial run, and protects nothing."""
    import numpy as np
    import torch

    inputs, labels = (torch.tensor(array) for array in np.load(arrays).values())
    model = load_network("128.pt")
    optimizer = torch.optim.Adam(model.parameters())
    for index in torch.randint(len(labels), (4 * len(labels) // 128, 128)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs[index]), labels[index]).backward()
        optimizer.step()


def mixture(arrays: str) -> None:
    import numpy as np
    from sklearn.mixture import GaussianMixture

    inputs, labels = np.load(arrays).values()
    for label in np.unique(labels):
        GaussianMixture(8, random_state=0).fit(inputs[labels == label])


def report(folder: str) -> None:
    """The same curves, box plot and heat maps, with pandas and pyplot."""
    import json
    from pathlib import Path

    import matplotlib.pyplot as plt
    import pandas as pd

    runs = pd.DataFrame(
        json.loads(path.read_text())
        | {"strategy": json.loads(path.with_name("settings.json").read_text())["names"]["strategy"]}
        | {"curve": json.loads(path.with_name("curve.json").read_text())}
        for path in Path(folder).rglob("results.json")
    )
    runs.groupby("strategy")["final"].agg(["mean", "sem"]).to_csv("alternative.csv")
    runs.boxplot("final", by="strategy").figure.savefig("boxes.png")
    figure, (mean_axes, first_axes) = plt.subplots(1, 2)
    for name, group in runs.groupby("strategy"):
        for curve in group["curve"]:
            seen = [point[0] for point in curve]
            mean_axes.plot(seen, [sum(scores) / len(scores) for _, scores in curve])
            first_axes.plot(seen, [scores[0] for _, scores in curve])
        plt.matshow(group["matrix"].iloc[0]).figure.savefig(f"{name}.png")
    figure.savefig("curves.png")


def load_network(path: str):
    import torch
    from torch import nn

    state = torch.load(path, weights_only=True)
    width = len(state["0.bias"])
    hidden = [nn.Linear(50, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
    network = nn.Sequential(*hidden, nn.Linear(width, 5))
    network.load_state_dict(state)
    return network


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
