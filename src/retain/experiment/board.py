"""TensorBoard: the same tags for every strategy, on one axis of samples seen."""

from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer
from PIL import Image
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from torch import Tensor
from torch.utils.tensorboard import FileWriter, SummaryWriter
from torchvision.utils import make_grid, save_image

from retain.core.files import replacing
from retain.reporting.runs import flatten
from retain.training.learner import Learner

_OUR_EVENTS = ".retain"
_RESULTS = ("final", "last_accuracy", "average_incremental_accuracy", "forgetting", "kept_bytes")
_PICTURES_A_ROW = 10
_MOST_PICTURES = 100
_LARGEST_TABLE_SIDE = 256


class Board(Callback):
    """Also saves each picture as a PNG file, for the report."""

    def __init__(self, learner: Learner, folder: Path, settings: dict[str, Any]) -> None:
        self.learner, self.folder, self.settings = learner, folder, settings
        self.writer: SummaryWriter | None = None
        self.losses_written = self.scalars_written = self.points_written = 0

    def on_fit_start(self, trainer: Trainer, *_: Any) -> None:
        if not trainer.is_global_zero:
            return
        # A killed run's events stop short of its checkpoint or pass it, so write them all again.
        for events in self.folder.glob(f"events.out.tfevents.*{_OUR_EVENTS}"):
            events.unlink()
        self.writer = SummaryWriter(str(self.folder), max_queue=4096, filename_suffix=_OUR_EVENTS)
        hparams = {
            key.removeprefix("names."): value if isinstance(value, int | float) else str(value)
            for key, value in flatten(self.settings).items()
            if not key.endswith("_target_")
        }
        # With no experiment summary, TensorBoard makes its columns from all the runs it shows.
        cast(FileWriter, self.writer.file_writer).add_summary(hparams_pb(hparams))
        for path in sorted((self.folder / "pictures").glob("[!.]*.png")):
            self._write_picture(path)
        self._write_scalars()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        learner = self.learner
        if self.writer is None:
            return
        with learner.clock.phase("evaluate"):
            for name, inputs in learner.pictures.items():
                start = learner.seen - learner.chunks[learner.chunks_done - 1].stop
                path = self.folder / "pictures" / f"{name}-{start:012d}.png"
                if not path.exists():
                    path.parent.mkdir(exist_ok=True)
                    with replacing(path) as draft:
                        save_image(_as_picture(inputs.cpu()), draft)
                    self._write_picture(path)
            learner.pictures = {}
            self._write_scalars()

    def write_results(self, results: dict[str, Any]) -> None:
        assert self.writer is not None
        for name in _RESULTS:
            if results[name] is not None:
                self.writer.add_scalar(f"result/{name}", results[name], results["samples"])
        for tasks, accuracy in enumerate(results["incremental_accuracy"] or [], 1):
            seen = sum(c.stop - c.start for c in self.learner.chunks if c.stage < tasks)
            self.writer.add_scalar("accuracy/seen_classes", accuracy, seen)
        self.writer.flush()

    def teardown(self, *_: Any, **__: Any) -> None:
        if self.writer is not None:
            self.writer.close()
            self.writer = None

    on_exception = teardown

    def _write_scalars(self) -> None:
        learner = self.learner
        assert self.writer is not None and learner.scorecard is not None
        for seen, loss in learner.losses[self.losses_written :]:
            self.writer.add_scalar("train/loss", loss, seen)
        for seen, name, value in learner.scalars[self.scalars_written :]:
            self.writer.add_scalar(name, value, seen)
        self.scalars_written = len(learner.scalars)
        metric, curve = learner.objective.metric, learner.scorecard.curve
        for seen, scores in curve[self.points_written :]:
            self.writer.add_scalar(f"{metric}/mean", sum(scores) / len(scores), seen)
            if not learner.scenario.is_stream:  # a stream's tasks share one test set
                for number, score in enumerate(scores, 1):
                    self.writer.add_scalar(f"{metric}/task_{number}", score, seen)
        self.losses_written, self.points_written = len(learner.losses), len(curve)

    def _write_picture(self, path: Path) -> None:
        assert self.writer is not None
        name, seen = path.stem.rsplit("-", 1)
        with Image.open(path) as image:
            self.writer.add_image(name, np.asarray(image), int(seen), dataformats="HWC")


def _as_picture(inputs: Tensor) -> Tensor:
    """Images in a grid; anything else as a heat map with a line for each row."""
    inputs = inputs[:_MOST_PICTURES]
    if inputs.ndim != 4 or inputs.shape[1] not in (1, 3):
        inputs = inputs.flatten(1)[None, None, :, :_LARGEST_TABLE_SIDE]
    zoom = max(1, 56 // inputs.shape[-1]) if len(inputs) > 1 else 6
    inputs = torch.nn.functional.interpolate(inputs, scale_factor=zoom)
    return make_grid(inputs, _PICTURES_A_ROW, normalize=True, pad_value=0.5)
