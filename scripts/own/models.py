"""Four kinds of model, their data, and the plain PyTorch loop that trains them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor, nn

from retain.data.images import data_root, images

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
Part = tuple[Tensor, Tensor]  # inputs and labels


@cache
def fashion() -> dict[str, Part]:
    data = images("fashion-mnist")
    split = data.for_validation(0.1)
    parts = {"train": split.train, "validation": split.test, "test": data.test}
    return {name: (rows.inputs, rows.targets) for name, rows in parts.items()}


@cache
def banking77() -> dict[str, Part]:
    """Token ids, padded with 0. Every tenth training text is a validation row."""
    from transformers import AutoTokenizer

    tokenizer, parts = AutoTokenizer.from_pretrained(MINILM), {}
    for name in ("train", "test"):
        frame = pd.read_csv(data_root() / f"banking77/{name}.csv")
        ids = tokenizer(list(frame["text"]), padding=True, return_tensors="pt")["input_ids"]
        parts[name] = ids, torch.tensor(pd.factorize(frame["category"], sort=True)[0])
    aside = torch.arange(len(parts["train"][0])) % 10 == 0
    parts["validation"] = tuple(values[aside] for values in parts["train"])
    parts["train"] = tuple(values[~aside] for values in parts["train"])
    return parts


@cache
def cifar100() -> dict[str, Part]:
    """100 training, 20 validation and 40 test images of each class."""

    def read(folder: str, places: slice) -> Part:
        classes = sorted((data_root() / "cifar100-images" / folder).iterdir())
        files = [sorted(each.iterdir())[places] for each in classes]
        pixels = np.array([[Image.open(file).convert("RGB") for file in own] for own in files])
        labels = torch.arange(len(files)).repeat_interleave(len(files[0]))
        return torch.from_numpy(pixels).flatten(0, 1).permute(0, 3, 1, 2), labels

    parts = {"train": read("train", slice(100)), "validation": read("train", slice(100, 120))}
    return parts | {"test": read("test", slice(40))}


def mlp(classes: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Flatten(), nn.Linear(784, 256), nn.ReLU()),
        *(nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, classes)),
    )


def cnn(classes: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 8, 3, stride=2, padding=1), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, stride=2, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, classes)),
    )


def bert(classes: int) -> nn.Module:
    from transformers import AutoModelForSequenceClassification

    return AutoModelForSequenceClassification.from_pretrained(MINILM, num_labels=classes)


def resnet(classes: int) -> nn.Module:
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=classes)


def tokens(ids: Tensor) -> dict[str, Tensor]:
    ids = ids[:, : int((ids > 0).sum(1).max())]
    return {"input_ids": ids, "attention_mask": (ids > 0).long()}


def photographs(pixels: Tensor) -> Tensor:
    return (nn.functional.interpolate(pixels / 255, 64, mode="bilinear") - 0.45) / 0.225


@dataclass(frozen=True)
class Kind:
    data: Callable[[], dict[str, Part]]
    make: Callable[[int], nn.Module]
    prepare: Callable[[Tensor], Tensor | dict[str, Tensor]]
    epochs: int
    batch_size: int
    lr: float
    head_lr: float

    def logits(self, model: nn.Module, inputs: Tensor) -> Tensor:
        prepared = self.prepare(inputs)
        return model(**prepared).logits if isinstance(prepared, dict) else model(prepared)

    def batches(self, inputs: Tensor) -> list[Tensor]:
        """Row numbers, in random batches; texts of like length go together."""
        order = torch.randperm(len(inputs))
        if self.prepare is tokens:
            order = order[((inputs[order] > 0).sum(1) // 4).argsort(stable=True)]
        batches = order.split(self.batch_size)
        return [batches[number] for number in torch.randperm(len(batches))]

    def train(self, inputs: Tensor, labels: Tensor, seed: int) -> nn.Module:
        torch.manual_seed(seed)
        model = self.make(int(labels.max()) + 1).train()
        *body, weight, bias = model.parameters()
        optimizer = torch.optim.Adam([{"params": body}, {"params": [weight, bias]}], fused=True)
        steps = [rows for _ in range(self.epochs) for rows in self.batches(inputs)]
        rates = [self.lr, self.head_lr]
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rates, len(steps), pct_start=0.1)
        for rows in steps:
            optimizer.zero_grad()
            nn.functional.cross_entropy(self.logits(model, inputs[rows]), labels[rows]).backward()
            optimizer.step()
            schedule.step()
        return model.eval()

    def shuffled(self, seed: int) -> dict[str, Part]:
        """The data with its classes renumbered at random. The lower half is the old."""
        parts = self.data()
        classes = int(parts["train"][1].max()) + 1
        numbers = torch.randperm(classes, generator=torch.Generator().manual_seed(seed))
        return {name: (inputs, numbers[labels]) for name, (inputs, labels) in parts.items()}


KINDS = {
    "mlp": Kind(fashion, mlp, torch.clone, 3, 128, 2e-3, 2e-3),
    "cnn": Kind(fashion, cnn, torch.clone, 3, 128, 2e-3, 2e-3),
    "bert": Kind(banking77, bert, tokens, 3, 32, 1e-4, 3e-3),
    "resnet": Kind(cifar100, resnet, photographs, 2, 64, 1e-3, 5e-3),
}


def old_model(name: str, seed: int, folder: Path) -> nn.Module:
    """Trained on the old half of the classes, or loaded if the folder has it."""
    kind, path = KINDS[name], folder / f"{name}-{seed}.pt"
    inputs, labels = kind.shuffled(seed)["train"]
    old = (int(labels.max()) + 1) // 2
    if not path.exists():
        torch.save(kind.train(inputs[labels < old], labels[labels < old], seed).state_dict(), path)
    model = kind.make(old)
    model.load_state_dict(torch.load(path, weights_only=True))
    return model.eval()
