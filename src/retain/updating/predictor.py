"""Predicting and scoring, for a model file and a transformers folder alike."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from retain.core.errors import RetainError, note
from retain.core.networks import standard_torch
from retain.core.outputs import require_replaceable
from retain.reporting.update import skew_note
from retain.tables import Schema, write_predictions
from retain.tables.model_file import objective_of
from retain.tables.reading import PIECE_BYTES
from retain.tables.sources import FILE_COLUMN, Data, Source
from retain.tables.table import Ambiguous, first_remarks, key_of, listed, quoted
from retain.tables.tally import Tally
from retain.updating.metrics import measure, measure_constant, predictions_of, truth_of

Result = TypeVar("Result")


class Predictor(ABC):
    """`data` is a DataFrame, or the path of a table or of a folder of images."""

    schema: Schema
    takes_images: bool
    has_text_labels: bool = True  # if not, labels that spell numbers are returned as numbers

    @abstractmethod
    def output_blocks(self, source: Source) -> Iterator[Tensor]:
        """The network's outputs for the rows in order, in blocks of a bounded size."""

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns. An update appends new ones."""
        labels = self.schema.labels
        with suppress(ValueError):
            values = [json.loads(label.lower()) for label in labels]
            types = set(map(type, values))
            are_numbers = types <= {int, float} or types == {bool}
            if not self.has_text_labels and are_numbers and len(set(values)) == len(labels):
                return np.array(values)
        return np.array(labels, object)

    @standard_torch()
    def predict(self, data: Data) -> np.ndarray:
        """A label for each row, or a value in the target's units."""
        decide = objective_of(self.schema).decide
        decided = self._gathered(data, decide)
        return self.classes[decided] if self.schema.classes else self.schema.decode(decided)

    @standard_torch()
    def predict_proba(self, data: Data) -> np.ndarray:
        """[rows, classes], with the columns in the order of `classes`."""
        self._require_classes("predict_proba")
        return self._gathered(data, lambda outputs: outputs.softmax(1))

    @standard_torch()
    def write_predictions(
        self,
        data: Data,
        path: str | Path,
        *,
        probabilities: bool = False,
        keep: str | Sequence[str] = (),
        overwrite: bool = False,
    ) -> int:
        """Write a CSV file a block of rows at a time, and return the number of rows.

        `keep` names columns to copy into it, such as an identifier.
        """
        require_replaceable(path, "predictions file", overwrite, kept=as_names(keep))
        if probabilities:
            self._require_classes("--probabilities")
        schema, decide = self.schema, objective_of(self.schema).decide
        keep = [FILE_COLUMN, *as_names(keep)] if self.takes_images else as_names(keep)
        names = [f"probability_{label}" for label in schema.labels] if probabilities else []
        written = set(map(key_of, ["prediction", *names]))
        if taken := [name for name in keep if key_of(name) in written]:
            raise RetainError(f"cannot keep {quoted(taken[0])}: the output has such a column")

        def blocks(sources: Iterable[Source]) -> Iterator[dict[str, Any]]:
            for source in sources:
                kept = {source.table.find(name): source.table.texts(name) for name in keep}
                start = 0
                for outputs in self.output_blocks(source):
                    rows = slice(start, start := start + len(outputs))
                    columns: dict[str, Any] = {name: cells[rows] for name, cells in kept.items()}
                    columns["prediction"] = schema.decode(decide(outputs).numpy())
                    if probabilities:
                        columns |= zip(names, outputs.softmax(1).T.numpy(), strict=True)
                    yield columns

        return self._in_pieces(data, keep, lambda each: write_predictions(path, blocks(each)))[1]

    @standard_torch()
    def evaluate(self, data: Data) -> dict[str, Any]:
        """Scores on the rows that have a target; those of the best constant are "constant"."""
        schema, objective = self.schema, objective_of(self.schema)
        source = self.read(data, labelled=True)
        scored = source.labelled(schema, scoring=True)
        truth = truth_of(torch.from_numpy(schema.targets(scored.table)), schema.decode)
        blocks = self.output_blocks(scored)
        scores = measure(
            (predictions_of(block, objective, schema.decode) for block in blocks), truth
        )
        source.give_notes(schema)
        if unknown := schema.with_labels_of(source.table).labels[len(schema.labels) :]:
            note(
                f"{source.table.path}: the model has no class {listed(unknown)}, "
                "so those rows count as wrong"
            )
        constant = measure_constant(truth)
        if skew := skew_note({"after": scores, "constant": constant}):
            note(skew)
        headline = {"metric": objective.metric, "score": scores[objective.metric]}
        return {**headline, "rows": len(scored), **scores, "constant": constant}

    def read(self, data: Data, labelled: bool = False) -> Source:
        source = Source.read(data, None, self.schema, (), self.takes_images, labelled)
        return self.relevant(source, labelled, ())

    def relevant(self, source: Source, labelled: bool, verbatim: Collection[str]) -> Source:
        """Without any columns of which there is nothing to note."""
        return source

    def _gathered(self, data: Data, answer: Callable[[Tensor], Tensor]) -> np.ndarray:
        def gather(sources: Iterable[Source]) -> Tensor:
            return torch.cat([answer(b) for source in sources for b in self.output_blocks(source)])

        return self._in_pieces(data, (), gather)[0].numpy()

    def _in_pieces(
        self, data: Data, verbatim: Collection[str], consume: Callable[[Iterable[Source]], Result]
    ) -> tuple[Result, int]:
        """What `consume` makes of the pieces of a file, and the number of rows."""

        def attempt(piece_bytes: int | None) -> tuple[Result, int]:
            schema, tally, remarks, notes = self.schema, Tally(), list[str](), list[str]()

            def sources() -> Iterator[Source]:
                read = Source.pieces(
                    data, None, schema, verbatim, self.takes_images, False, piece_bytes
                )
                for source in (self.relevant(piece, False, verbatim) for piece in read):
                    yield source
                    remarks.extend(source.table.remarks)
                    if not tally.rows:
                        notes.extend(schema.column_notes(source.table, verbatim))
                    if not tally.add(schema.encoded(source.table), source.table).is_consistent:
                        raise Ambiguous("the pieces of the file are written in different ways")
                    bar.update(len(source))

            with tqdm(desc="predicting", unit=" rows", delay=2, leave=False, disable=None) as bar:
                result = consume(sources())
            for text in (*first_remarks(remarks), *notes, *tally.notes()):
                note(text)
            return result, tally.rows

        with suppress(Ambiguous):  # one piece may show how another is meant, as by a 13th day
            return attempt(PIECE_BYTES)
        return attempt(None)

    def _require_classes(self, asked: str) -> None:
        if self.schema.classes is None:
            raise RetainError(f"{asked} needs classes, and this model predicts a value")


def as_names(names: Any) -> list[str]:
    """One column's name or several. A DataFrame's may be numbers."""
    return [str(name) for name in ([names] if isinstance(names, str | int) else names)]
