"""The model that `retain.fit` and `retain.load` return."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from torch import Tensor

from retain.core.errors import RetainError, one_line
from retain.core.files import Stamp, real_path, stamp_of, user_path
from retain.core.networks import outputs_of, standard_torch
from retain.core.outputs import require_replaceable
from retain.reporting.update import Report
from retain.sketching import DEFAULT_EPSILON, Sketch
from retain.tables.model_file import ModelFile
from retain.tables.sources import Data, Source
from retain.updating.inputs import InputMaker
from retain.updating.predictor import Predictor, as_names

Names = str | Sequence[str]
_PREDICTED_ROWS = 4096


class Model(Predictor):
    """A network with the encoding of its columns, and the sketch and history that an update needs.

    `data` is a DataFrame, or the path of a table or of a folder of images.
    """

    def __init__(self, file: ModelFile, inputs: InputMaker) -> None:
        self.file, self.inputs, self.schema = file, inputs, file.schema
        self.takes_images = file.takes_images
        self.has_text_labels = file.has_text_labels
        self._stamps: dict[Path, Stamp] = {}  # of its files, shared with the models updated from it

    def __repr__(self) -> str:
        schema, rows = self.schema, self.file.rows
        return f"<retain.Model: {schema.task} of {schema.target!r}, from {rows:,} rows>"

    @property
    def report(self) -> Report:
        """The report of the fit or update that made this model."""
        return self.file.events[-1].report

    @property
    def sketch(self) -> Sketch:
        """The sketch of all the rows learned, as the network sees them."""
        return self.file.sketch

    @standard_torch()
    def update(
        self,
        data: Data,
        *,
        check: "Data | None" = None,
        add: Names = (),
        categorical: Names = (),
        retire: Names = (),
        rename: Mapping[str, str] | None = None,
        force: bool = False,
        epsilon: float | None = DEFAULT_EPSILON,
        seed: int = 0,
        overrides: Names = (),
    ) -> "Model":
        """A new model that has learned these rows too. This one stays as it is.

        Args:
            data: New rows, with the target. They may hold new classes and categories.
            check: Old rows to score before and after.
            add: Columns to take in, which earlier tables lacked or which were left out.
            categorical: As `add`, for columns whose numbers are codes.
            retire: Columns that later tables need not have.
            rename: New names for classes, by their old names.
            force: Learn rows that were learned before, or that make the model clearly worse.
            epsilon: The privacy of these rows in the sketch; None makes it exact.
            seed: Of the training.
            overrides: Further settings, such as "strategy=finetune" or "optimizer.lr=1e-3".
        """
        from retain.updating import table_updates  # predicting needs none of its imports

        changes = table_updates.Changes(
            as_names(add), as_names(categorical), as_names(retire), rename or {}
        )
        file = table_updates.update(
            self.file, self.inputs, data, check, changes, force, _settings(epsilon, seed, overrides)
        )
        updated = Model(file, self.inputs)
        updated._stamps = self._stamps
        return updated

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a model file. Replacing any other kind of file needs `overwrite`.

        If the model came from this file and another process has since replaced it, saving is
        refused, as that process's update would be lost.
        """
        require_replaceable(path, "model", overwrite)
        target = real_path(path)
        self.file.save(user_path(path), read_at=self._stamps.get(target))
        if target in self._stamps:
            self._stamps[target] = stamp_of(target)

    def output_blocks(self, source: Source) -> Iterator[Tensor]:
        network = self.file.network
        for inputs in self.inputs.blocks(self.schema, source):
            yield outputs_of(network, inputs.to(network.linears[0].weight.dtype), _PREDICTED_ROWS)


@standard_torch()
def fit(
    data: Data,
    target: str | None = None,
    *,
    task: Literal["classification", "regression"] | None = None,
    drop: Names = (),
    categorical: Names = (),
    text: Names = (),
    encoder: str | Path | None = None,
    epsilon: float | None = DEFAULT_EPSILON,
    seed: int = 0,
    overrides: Names = (),
) -> Model:
    """Train a first model, which can later learn new rows without these.

    Args:
        data: A DataFrame, the path of a table, or a folder with a folder of images for each class.
        target: The column to predict. Images need none.
        task: Needed only where the target's values could be classes or amounts.
        drop: Columns to leave out.
        categorical: Columns whose numbers are codes.
        text: Columns of free text, which a pretrained encoder reads.
        encoder: For texts or images: a folder, or a name on the Hugging Face Hub.
        epsilon: The privacy of these rows in the sketch; None makes it exact.
        seed: Of the training.
        overrides: Further settings, such as "model.hidden=[256]" or "holdout=0".
    """
    from retain.updating import table_updates  # predicting needs none of its imports

    columns = table_updates.Columns(
        None if target is None else str(target),
        task,
        as_names(drop),
        as_names(categorical),
        as_names(text),
    )
    return Model(*table_updates.fit(data, columns, encoder, _settings(epsilon, seed, overrides)))


@standard_torch()
def load(path: str | Path, *, encoder: str | Path | None = None) -> Model:
    """Read a model file. `encoder` is where its encoder is now, if that has moved."""
    path = user_path(path)
    try:
        stamp = stamp_of(path)  # first, as a writer may come in between
        file = ModelFile.load(path)
    except OSError as error:
        raise RetainError(one_line(error)) from error
    inputs = InputMaker(file.imported, file.encoder)
    if encoder is not None:
        if file.encoder is None:
            raise RetainError(f"{path} reads no texts or images, so it takes no encoder")
        inputs.use_encoder(encoder, file.encoder.kind)
    model = Model(replace(file, encoder=inputs.stored), inputs)
    model._stamps = {real_path(path): stamp}
    return model


def _settings(epsilon: float | None, seed: int, overrides: Names) -> list[str]:
    """Only what differs from the defaults, since the model's history records these."""
    from retain.updating.settings import epsilon_override  # predicting needs no Hydra

    settings = [f"seed={seed}"] if seed else []
    if epsilon != DEFAULT_EPSILON:
        settings.append(epsilon_override(epsilon))
    return [*settings, *(overrides.split() if isinstance(overrides, str) else overrides)]
