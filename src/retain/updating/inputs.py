"""What a model file's network is given: an encoder's features, if any, then the table's inputs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.core.rows import Rows
from retain.models.encoder import Encoder, encoder_device, unit_scale
from retain.tables import Schema, Table
from retain.tables.model_file import StoredEncoder
from retain.tables.schema import BLOCK_VALUES
from retain.tables.sources import Source

_FEWEST_BLOCK_ROWS = 64


class InputMaker:
    """Loads the encoder when it is first needed, so that `info` and `export` need none."""

    def __init__(self, imported: bool = False, stored: StoredEncoder | None = None) -> None:
        self.imported, self.stored = imported, stored
        self.accelerator = "auto"
        self._encoder: Encoder | None = None

    def use_encoder(self, name: str | Path | None, kind: Literal["text", "image"]) -> None:
        """A first encoder, or another copy of the one that the model was trained on."""
        from retain.models.pretrained import load_encoder

        encoder = load_encoder(name, kind, self.stored.fingerprint if self.stored else None)
        self.stored = StoredEncoder(
            name=encoder.name,
            kind=kind,
            fingerprint=self.stored.fingerprint if self.stored else encoder.fingerprint,
            width=encoder.width,
        )
        self._encoder = encoder

    def features(self, schema: Schema) -> int:
        """How many inputs come from the encoder."""
        return self.stored.width * len(schema.text_columns) if self.stored else 0

    def width(self, schema: Schema) -> int:
        return self.features(schema) + schema.width

    def blocks(self, schema: Schema, source: Source) -> Iterator[Tensor]:
        size = max(_FEWEST_BLOCK_ROWS, BLOCK_VALUES // max(self.width(schema), len(schema.labels)))
        if self.imported:
            yield from _unscaled(schema, source.table).split(size)
            return
        columns = source.items(schema) if self.stored else []
        for number, block in enumerate(schema.blocks(source.table, size)):
            features = [self._encoded(items[number * size :][:size]) for items in columns]
            yield torch.cat([*features, torch.from_numpy(block)], dim=1)

    def rows(self, schema: Schema, source: Source) -> Rows:
        """Of a source whose rows all have a target."""
        targets = torch.from_numpy(schema.targets(source.table))
        if self.imported:
            return Rows(_unscaled(schema, source.table), targets)
        inputs = torch.from_numpy(schema.inputs(source.table))
        if self.stored:
            inputs = torch.cat([*map(self._encoded, source.items(schema)), inputs], dim=1)
        return Rows(inputs, targets)

    def _encoded(self, items: Sequence[Any]) -> Tensor:
        """Each row has a mean square of 1, whatever the encoder's scale. A blank text is 0."""
        assert self.stored is not None
        if self._encoder is None:
            try:
                self.use_encoder(self.stored.name, self.stored.kind)
            except RetainError as error:
                raise RetainError(f"{error}; --encoder can name another copy") from error
        assert self._encoder is not None
        self._encoder.to(encoder_device(self.accelerator))
        places = {item: place for place, item in enumerate(dict.fromkeys(filter(None, items)), 1)}
        features = unit_scale(self._encoder.encode(list(places)))
        features = torch.nn.functional.pad(features, (0, 0, 1, 0))
        return features[[places.get(item, 0) for item in items]]


def _unscaled(schema: Schema, table: Table) -> Tensor:
    """An imported network learned from plain numbers, so nothing may be squashed or filled in."""
    columns = {column.name: column for column in schema.columns}
    inputs = np.empty((len(table), schema.width), np.float32)
    for place, one in enumerate(schema.encoding):
        values = columns[one.column].values(table)
        table.refuse(
            one.column, ~(np.abs(values) < 1e30), "is no number that this network can take"
        )
        inputs[:, place] = values
    return torch.from_numpy(inputs)
