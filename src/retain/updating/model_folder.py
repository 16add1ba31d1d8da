"""A classifier or regressor in a folder that transformers' `save_pretrained` wrote."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError
from torch import Tensor
from tqdm import tqdm

from retain.core.errors import RetainError
from retain.core.files import real_path, replacing, stamp_of
from retain.core.image_files import read_image
from retain.core.outputs import FOLDER_SKETCH
from retain.models.encoder import encoder_device
from retain.models.hub import load_preprocessor, load_transformers, locate, quiet_transformers
from retain.models.texts import token_batches, token_limit
from retain.reporting.update import Report
from retain.sketching import Sketch
from retain.tables import Schema
from retain.tables.columns import Column
from retain.tables.events import Event, Request, note_new_classes
from retain.tables.importing import output_labels
from retain.tables.sources import FILE_COLUMN, LABEL_COLUMN, Data, Source
from retain.tables.table import listed, quoted
from retain.updating.predictor import Predictor
from retain.updating.verdict import refusal

_EVENTS_FILE, _EVENTS = "retain.json", TypeAdapter(list[Event])
_BATCH_IMAGES = 8
_BLOCK_ROWS = 4096


class ModelFolder(Predictor):
    """`labels` names the outputs, in place of the folder's own `id2label`."""

    def __init__(
        self,
        folder: Path,
        target: str | None = None,
        text: Sequence[str] = (),
        labels: Sequence[str] | None = None,
        accelerator: str = "auto",
    ) -> None:
        self.folder, self._stamp = locate(folder), stamp_of(folder)
        self.takes_images = (folder / "preprocessor_config.json").is_file()
        if self.takes_images and (target or text):
            raise RetainError(f"{folder} takes a folder of images, which has no columns to name")
        if not self.takes_images and len(text) != 1:
            raise RetainError(f"{folder} reads one column of text: name it with --text")
        kind = "Image" if self.takes_images else "Sequence"
        self.network = load_transformers(f"AutoModelFor{kind}Classification", folder)
        self.network.to(encoder_device(accelerator))
        self.preprocessor = self._load_preprocessor()
        if not self.takes_images:
            self._agree_on_padding()
        self._are_labels_given = labels is not None
        self.schema = self._schema(target or LABEL_COLUMN, text[0] if text else FILE_COLUMN, labels)

    def relevant(self, source: Source, labelled: bool, verbatim: Collection[str]) -> Source:
        table, names = source.table, [*self.schema.text_columns, *verbatim]
        names += [self.schema.target] if labelled else []
        columns = {name: table.columns[name] for name in map(table.find, names)}
        return replace(source, table=replace(table, columns=columns))

    def output_blocks(self, source: Source) -> Iterator[Tensor]:
        (items,) = source.items(self.schema)
        with tqdm(total=len(items), desc="predicting", leave=False, disable=None) as bar:
            for start in range(0, len(items), _BLOCK_ROWS):
                block = items[start : start + _BLOCK_ROWS]
                outputs = torch.empty(len(block), self.network.config.num_labels)
                for rows, inputs in self._batches(block):
                    placed = {name: part.to(self.network.device) for name, part in inputs.items()}
                    with torch.no_grad():
                        outputs[rows] = self.network(**placed).logits.cpu()
                    bar.update(len(rows))
                yield outputs

    def sketch(self, data: Data, **options: Any) -> Sketch:
        """Of the rows that the model has learned. `options` are those of `retain.sketch`."""
        from retain.updating import api  # predicting needs none of its imports

        source, schema = self._read_labelled(data, self.schema)
        if unknown := schema.labels[len(self.schema.labels) :]:
            raise RetainError(
                f"{self.folder} has no class {listed(unknown)}, and a sketch is of the rows that "
                "a model has learned; `retain update` adds classes"
            )
        batches = self._labelled_batches(source, schema)
        return api.sketch(batches, model=self.network, task=schema.task, **options)

    def update(
        self,
        data: Data,
        output: Path,
        *,
        sketch: Path | None,
        check: "Data | None",
        rename: Mapping[str, str],
        old_rows: int | None,
        force: bool,
        overrides: Sequence[str],
    ) -> Report:
        """Write a folder with the updated model, its label names, and a sketch for next time."""
        from retain.updating import api  # predicting needs none of its imports

        if sketch is None and (self.folder / FOLDER_SKETCH).exists():
            sketch = self.folder / FOLDER_SKETCH
        renamed, events = self.schema.renamed(rename), self._events()
        source, schema = self._read_labelled(data, renamed)
        request = Request.of(source, schema, overrides)
        if not force:
            request.refuse_repeat(events)
        checked = None
        if check is not None:
            scored = self.read(check, labelled=True).labelled(schema, scoring=True)
            checked = self._labelled_batches(scored, schema)
        result = api.update(
            self.network,
            self._labelled_batches(source, schema),
            sketch=None if sketch is None else Sketch.load(sketch),
            task=schema.task,
            check=checked,
            old_rows=old_rows,
            label_names=self._output_names(schema.labels),
            force=force,
            overrides=overrides,
        )
        if result.objection and not force:
            raise refusal(result.objection)
        note_new_classes(result.report, renamed.labels, schema.labels)
        self._save(output, result.model, result.sketch, [*events, request.event(result.report)])
        return result.report

    def _agree_on_padding(self) -> None:
        """Models of GPT's kind find a text's last token by their own id for padding."""
        config, tokenizer = self.network.config, self.preprocessor
        if getattr(config, "pad_token_id", None) is None:
            config.pad_token_id = tokenizer.pad_token_id or tokenizer.eos_token_id or 0
        tokenizer.pad_token_id = config.pad_token_id

    def _schema(self, target: str, text: str, given: Sequence[str] | None) -> Schema:
        config = self.network.config
        if config.problem_type == "multi_label_classification":
            raise RetainError(f"{self.folder} gives each row several labels, and retain one")
        is_regression = config.problem_type == "regression" or config.num_labels == 1
        if is_regression and (config.num_labels > 1 or given):
            raise RetainError("regression needs a network with one output, and takes no --labels")
        if target.casefold() == text.casefold():
            raise RetainError(f"{quoted(text)} cannot be both the target and text")
        names = [] if is_regression else [config.id2label[n] for n in range(config.num_labels)]
        unnamed = {name: number for number, name in enumerate(names) if name == f"LABEL_{number}"}
        labels = tuple(str(unnamed.get(name, name)) for name in names)
        return Schema.model_construct(  # unchecked, as some models give two outputs one name
            target=target,
            task="regression" if is_regression else "classification",
            labels=labels if given is None else output_labels(given, len(labels)),
            former_labels=unnamed,
            columns=(Column(name=text, kind="text"),),
        )

    def _read_labelled(self, data: Data, known: Schema) -> tuple[Source, Schema]:
        """Refuses labels that look new only because the table and the model spell them apart."""
        source = self.read(data, labelled=True)
        schema, outputs = known.with_labels_of(source.table), len(known.labels)
        added = schema.labels[outputs:]
        numbers = [label for label in added if label.isdecimal()]
        is_unnamed = known.labels == tuple(map(str, range(outputs)))
        are_numbered = any(int(label) < outputs for label in numbers) and not any(
            label.isdecimal() for label in known.labels
        )
        if not self._are_labels_given and (are_numbered or (is_unnamed and numbers != list(added))):
            raise RetainError(
                f"{self.folder} calls its classes {listed(known.labels)}, and {source.table.path} "
                f"has {listed(added)}: give --labels A,B,C, its outputs' names as the data has them"
            )
        source.give_notes(schema)
        return source.labelled(schema), schema

    def _batches(self, items: Sequence[Any]) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
        if not self.takes_images:
            limit = token_limit(self.preprocessor, self.network.config)
            yield from token_batches(self.preprocessor, items, limit)
            return
        for start in range(0, len(items), _BATCH_IMAGES):
            images = [read_image(path) for path in items[start : start + _BATCH_IMAGES]]
            inputs = self.preprocessor(images=images, return_tensors="pt")
            yield list(range(start, start + len(images))), dict(inputs)

    def _labelled_batches(self, source: Source, schema: Schema) -> Iterator[dict[str, Tensor]]:
        (items,), targets = source.items(schema), torch.from_numpy(schema.targets(source.table))
        return (inputs | {"labels": targets[rows]} for rows, inputs in self._batches(items))

    def _output_names(self, labels: Sequence[str]) -> list[str] | None:
        """A model with transformers' default names keeps them, while its classes are numbers."""
        is_unnamed = self.network.config.id2label[0] == "LABEL_0"
        return [
            f"LABEL_{number}" if is_unnamed and label == str(number) else label
            for number, label in enumerate(labels)
        ] or None

    def _events(self) -> list[Event]:
        path = self.folder / _EVENTS_FILE
        try:
            return _EVENTS.validate_json(path.read_bytes()) if path.exists() else []
        except ValidationError as error:
            raise RetainError(f"{path} is damaged; restore or delete it") from error

    def _save(self, output: Path, network: Any, sketch: Sketch, events: list[Event]) -> None:
        read_at = self._stamp if real_path(output) == real_path(self.folder) else None
        with replacing(output, read_at) as draft, quiet_transformers():
            try:
                network.save_pretrained(draft)
                # A tokenizer that has been used would be saved with our truncation.
                self._load_preprocessor().save_pretrained(draft)
            except SafetensorError as error:
                raise RetainError(f"cannot write {output}: {error}") from error
            sketch.save(draft / FOLDER_SKETCH)
            (draft / _EVENTS_FILE).write_bytes(_EVENTS.dump_json(events, indent=1))

    def _load_preprocessor(self) -> Any:
        auto_class = "AutoImageProcessor" if self.takes_images else "AutoTokenizer"
        return load_preprocessor(auto_class, self.folder)
