"""Tables of labelled texts as data sets: a user's own, Banking77 and CLINC150."""

import json
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import Field

from retain.core.checks import checked
from retain.core.errors import RetainError
from retain.core.files import replacing
from retain.data.dataset import Dataset, draw_test_rows, labelled_items
from retain.data.features import EncoderSettings
from retain.data.storage import data_root, downloaded
from retain.data.table import Name
from retain.tables import read_table
from retain.tables.target import Target

SOURCES = {
    "banking77": "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/master/banking_data/",
    "clinc150": "https://raw.githubusercontent.com/clinc/oos-eval/master/data/",
}


@checked
def text_table(
    path: Path,
    text: Name,
    target: Name,
    seed: int = 0,
    test_path: Path | None = None,
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.2,
    encoder: EncoderSettings | None = None,
) -> Dataset:
    """A column of texts and one of classes. A drawn test set shares no text with training."""
    if encoder is None:
        raise RetainError("texts need an encoder: add model=pretrained")
    paths = filter(None, (path, test_path))
    tables = [read_table(source, str(target), verbatim=[str(text)]) for source in paths]
    classes = Target.of(tables[0], str(target), "classification")
    tables = [classes.labelled(table) for table in tables]
    for table in tables:
        classes = classes.with_labels_of(table)
    texts = [cell for table in tables for cell in table.texts(str(text))]
    labels = torch.cat([torch.from_numpy(classes.targets(table)) for table in tables])

    if test_path:
        is_test = torch.arange(len(texts)) >= len(tables[0])
    else:
        groups = pd.factorize(pd.Series([" ".join(cell.casefold().split()) for cell in texts]))[0]
        firsts = np.unique(groups, return_index=True)[1]
        is_test = draw_test_rows(labels[firsts], test_share, seed)[groups]
    return labelled_items(texts, labels, is_test, list(classes.labels))


@checked
def intents(
    name: Literal["banking77", "clinc150"], encoder: EncoderSettings | None = None
) -> Dataset:
    """Banking77 (Casanueva and others, 2020), or CLINC150 (Larson and others, 2019) in scope."""
    folder = data_root() / name
    train, test = paths = folder / "train.csv", folder / "test.csv"
    for path in paths:
        if name == "banking77":
            downloaded(SOURCES[name] + path.name, path)
        elif not path.exists():
            _write_part(
                downloaded(SOURCES[name] + "data_full.json", folder / "data_full.json"), path
            )
    return text_table(train, "text", "category", test_path=test, encoder=encoder)


def _write_part(source: Path, path: Path) -> None:
    """CLINC150 comes as one JSON file, with a list of [text, intent] for each part."""
    try:
        rows = pd.DataFrame(
            json.loads(source.read_bytes())[path.stem], columns=["text", "category"]
        )
    except (LookupError, TypeError, ValueError) as error:
        raise RetainError(f"{source} is damaged ({error}); replace or delete it") from error
    with replacing(path) as draft:
        rows.to_csv(draft, index=False)
