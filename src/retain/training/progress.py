"""The progress bar, which counts samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tqdm import tqdm

if TYPE_CHECKING:
    from retain.training.learner import Learner


class Progress:
    def __init__(self, learner: Learner) -> None:
        self.learner, total = learner, sum(chunk.stop - chunk.start for chunk in learner.chunks)
        self.bar = tqdm(
            total=total, initial=learner.seen, unit=" samples", unit_scale=True, leave=False
        )

    def show(self) -> None:
        learner, bar = self.learner, self.bar
        task = learner.chunks[learner.chunks_done - 1].stage + 1
        tasks, is_trial = len(learner.scenario.stages), learner.scenario.is_trial
        title = f"task {task}/{tasks}" if tasks > 1 else "trial run" if is_trial else "training"
        bar.set_description(title, refresh=False)
        if learner.losses:
            bar.set_postfix(loss=learner.losses[-1][1], refresh=False)
        bar.update(learner.seen - bar.n)
        if learner.chunks_done == len(learner.chunks):
            bar.close()
