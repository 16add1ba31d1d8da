"""New rows that look like a private sketch's samples.

Noise leaves marks on a sample, such as small values in features that are nearly always 0. If only
old classes bore them, the student would take every real row for a new class. So some of the new
rows give way to samples of a sketch of their own, which is never kept.
"""

from dataclasses import replace

import torch

from retain.core.rows import Rows
from retain.core.task import Task
from retain.samplers.base import Sampler
from retain.samplers.sketch import SketchSampler
from retain.sketching import Sketch
from retain.sketching.borrowing import borrowing_from
from retain.sketching.budget import FEWEST_ROWS

_SHARE = 0.3


def lookalikes_for(task: Task, sampler: Sampler) -> Sketch | None:
    """None unless the sampler draws a classifier's features from a private sketch."""
    if not (task.inputs_are_features and isinstance(sampler, SketchSampler) and sampler.kept):
        return None
    old, (inputs, labels) = sampler.sketch, (task.rows.inputs, task.rows.targets)
    if old.epsilon is None or not old.labelled or len(labels) < FEWEST_ROWS:
        return None
    new = Sketch.build(inputs, labels, epsilon=old.epsilon, bytes_per_class=old.bytes_per_class)
    useful = {c: mixture for c, mixture in new.mixtures.items() if c not in new.noisy_classes}
    return replace(new, mixtures=borrowing_from(useful, inputs, labels)) if useful else None


def mixed_with(batch: Rows, lookalikes: Sketch) -> Rows:
    places = torch.randperm(len(batch))[: int(_SHARE * len(batch))].to(batch.inputs.device)
    inputs, labels = lookalikes.sample_labelled(len(places))
    return Rows(
        batch.inputs.index_copy(0, places, inputs), batch.targets.index_copy(0, places, labels)
    )
