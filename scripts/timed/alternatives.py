"""What a user would write without retain. scripts/timings.py runs each in a fresh process.

Each imports only what it needs, as a script of its own would.
"""

import sys


def fit(output: str, *tables: str) -> None:
    import joblib
    import pandas as pd

    rows = pd.concat(map(pd.read_csv, tables))
    labels = rows.pop("label")
    joblib.dump(pipeline().fit(rows, labels), output)


def pipeline():
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    network = MLPClassifier((128, 128), early_stopping=True, random_state=0)
    return make_pipeline(StandardScaler(), network)


def texts(table: str) -> None:
    """Mean-pooled MiniLM in batches of 32, and a linear head."""
    import pandas as pd
    import torch
    from sklearn.linear_model import LogisticRegression
    from transformers import AutoModel, AutoTokenizer

    name, rows, features = "sentence-transformers/all-MiniLM-L6-v2", pd.read_csv(table), []
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    for start in range(0, len(rows), 32):
        batch = list(rows["text"][start : start + 32])
        inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        with torch.no_grad():
            mask = inputs["attention_mask"][..., None]
            features.append((model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1))
    LogisticRegression().fit(torch.cat(features), rows["category"])


def images(folder: str) -> None:
    import timm
    import torch
    from sklearn.linear_model import LogisticRegression
    from torchvision.datasets import ImageFolder

    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photos = ImageFolder(folder, transform)
    with torch.no_grad():
        features = [model(batch) for batch, _ in torch.utils.data.DataLoader(photos, 32)]
    LogisticRegression().fit(torch.cat(features), photos.targets)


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
    """Four passes, as `retain.update` makes. It protects nothing."""
    _four_passes(_tensors(arrays), None)


def rehearse(arrays: str) -> None:
    """The default update's work, but with the old rows kept: a scored trial, then the real run."""
    new, old = _tensors(arrays), _tensors("old.npz")
    trial = _four_passes([column[5000:] for column in new], old)
    print((trial(new[0][:5000]).argmax(1) == new[1][:5000]).float().mean())
    _four_passes(new, old)


def _tensors(arrays: str) -> list:
    import numpy as np
    import torch

    return [torch.from_numpy(array) for array in np.load(arrays).values()]


def _four_passes(new: list, old: list | None):
    import torch

    model = load_network("128.pt")
    optimizer = torch.optim.Adam(model.parameters())
    for index in torch.randint(len(new[0]), (max(1000, 4 * len(new[0]) // 128), 128)):
        inputs, labels = new[0][index], new[1][index]
        if old:
            index = torch.randint(len(old[0]), (128,))
            inputs, labels = torch.cat([inputs, old[0][index]]), torch.cat([labels, old[1][index]])
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    return model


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
