"""Rows from a table, a DataFrame or a folder of images, in one form."""

import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from retain.core.errors import RetainError, note, shows_notes
from retain.core.files import user_path
from retain.tables import Schema, Table, read_table
from retain.tables.cells import MISSING
from retain.tables.numerals import require_numbers
from retain.tables.reading import read_pieces

if TYPE_CHECKING:
    from pandas import DataFrame

Data: TypeAlias = "DataFrame | str | os.PathLike[str]"
FILE_COLUMN, LABEL_COLUMN = "file", "label"  # of the table that stands for a folder of images
_FEWEST_DIGESTED = 5  # the digest of fewer rows could be searched for their values


@dataclass(frozen=True)
class Source:
    table: Table
    images: list[Path] | None = None  # one for each row of the table

    @classmethod
    def read(
        cls,
        data: Data,
        target: str | None = None,
        schema: Schema | None = None,
        verbatim: Collection[str] = (),
        images: bool = False,
        labelled: bool = True,
    ) -> "Source":
        """A table, or else `images`. Those that need not be `labelled` may lie in any folder."""
        (source,) = cls.pieces(data, target, schema, verbatim, images, labelled)
        return source

    @classmethod
    def pieces(
        cls,
        data: Data,
        target: str | None,
        schema: Schema | None,
        verbatim: Collection[str],
        images: bool,
        labelled: bool,
        piece_bytes: int | None = None,
    ) -> Iterator["Source"]:
        if images:
            return iter([cls._of_images(data, labelled)])
        if is_folder(data):
            raise RetainError(f"{data} is a folder, and this model takes a table")
        return map(cls, read_pieces(data, target, schema, verbatim, piece_bytes))

    @classmethod
    def _of_images(cls, data: Data, labelled: bool) -> "Source":
        import pandas as pd  # slow to import, like Pillow

        from retain.core.image_files import ImageFiles, list_images

        if not isinstance(data, str | os.PathLike):
            raise RetainError("this model takes a folder of images, not a table")
        folder = user_path(data)
        if folder.is_file() and labelled:
            raise RetainError(f"{folder} is a file, and this model takes a folder of images")
        if folder.is_file():
            found, folder = ImageFiles([folder], None, []), folder.parent
        else:
            found = list_images(folder, labelled)
        names = [path.relative_to(folder).as_posix() for path in found.paths]
        columns = {FILE_COLUMN: names}
        if labelled and found.labels:
            columns[LABEL_COLUMN] = found.labels
            if blank := [label for label in found.labels if label.strip().lower() in MISSING]:
                raise RetainError(f"{folder / blank[0]}: that name means no class; rename it")
        frame = pd.DataFrame({key: list(map(as_unicode, texts)) for key, texts in columns.items()})
        table = replace(read_table(frame), path=folder, remarks=tuple(found.notes))
        return cls(table, found.paths)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def name(self) -> str:
        return as_unicode(self.table.path.absolute().name)

    def labelled(self, schema: Schema, scoring: bool = False) -> "Source":
        return self if self.images else Source(schema.labelled(self.table, scoring))

    def items(self, schema: Schema) -> list[Sequence[Any]]:
        """What an encoder takes: the images, or the texts of each text column."""
        if self.images:
            return [self.images]
        return [schema.texts(self.table, name) for name in schema.text_columns]

    def give_notes(self, schema: Schema) -> None:
        for text in schema.notes(self.table) if shows_notes() else ():
            note(text)

    def digest(self, schema: Schema) -> str | None:
        """Short, and the same for the same labelled rows in any order, file format and spelling."""
        table, rows = self.table, np.zeros(len(self), np.uint64)
        if schema.classes is None:
            reading = require_numbers(table, schema.target, schema.target_conventions)
            columns = [_float_codes(reading.values)]
        else:
            columns = [_float_codes(schema.targets(table))]  # which a class's new name leaves alone
        if self.images:
            columns.append(_codes([_file_digest(path) for path in self.images]))
        for column in [] if self.images else schema.columns:
            if column.name not in table:
                continue
            # An empty column counts for nothing, whichever kind a later table has given it.
            if column.kind in ("number", "date"):
                values = column.values(table)
                columns += [] if np.isnan(values).all() else [_float_codes(values)]
            elif column.kind == "category":
                labels = column.labels(table, ())
                columns += [_codes([*labels.keys, ""])[labels.codes]] if labels.keys else []
            elif column.kind == "text":
                columns.append(_codes(schema.texts(table, column.name)))
        for codes in columns:  # one step of a multiplicative hash, for all rows at once
            rows = (rows ^ (rows >> np.uint64(29)) ^ codes) * np.uint64(0x9E3779B97F4A7C15)
        rows.sort()
        if np.count_nonzero(np.diff(rows)) + 1 < _FEWEST_DIGESTED:
            return None
        return hashlib.sha256(rows.astype("<u8").tobytes()).hexdigest()[:10]


def is_folder(data: Data) -> bool:
    return isinstance(data, str | os.PathLike) and user_path(data).is_dir()


def as_unicode(name: str) -> str:
    """A file's name may hold bytes that are no text."""
    return name.encode(errors="replace").decode()


def _codes(texts: Sequence[str]) -> np.ndarray:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def _float_codes(values: np.ndarray) -> np.ndarray:
    """In float32, which is all that some formats keep. Adding 0 turns −0 into 0."""
    rounded = np.nan_to_num(values, nan=np.pi).clip(-1e38, 1e38).astype(np.float32) + 0
    return rounded.view(np.uint32).astype(np.uint64)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
