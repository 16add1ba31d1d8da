"""Adapting a pretrained encoder to labelled rows, before it is frozen."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from retain.core.networks import hold_batch_statistics
from retain.models.encoder import Encoder

_BATCH_SIZE = 32
_HEAD_LR = 1e-3  # the head starts from nothing, so it needs a higher rate than the encoder
_WARMUP_SHARE = 0.1


def finetune(
    encoder: Encoder, items: Sequence[Any], labels: Tensor, epochs: int, lr: float, seed: int
) -> None:
    """Train the encoder in place, through a linear head that is then dropped.

    AdamW, with a rate that rises linearly over a tenth of the steps and then falls to zero.
    """
    steps = epochs * math.ceil(len(items) / _BATCH_SIZE)
    warmup = math.ceil(_WARMUP_SHARE * steps)
    classes, labels = labels.to(encoder.device).unique(return_inverse=True)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        head = nn.Linear(encoder.width, len(classes), device=encoder.device)
        optimizer = torch.optim.AdamW(encoder.parameters(), lr, fused=True)
        optimizer.add_param_group({"params": head.parameters(), "lr": _HEAD_LR})
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / warmup, (steps - step) / (steps - warmup + 1))
        )
        hold_batch_statistics(encoder.train())
        batches = (b for _ in range(epochs) for b in torch.randperm(len(items)).split(_BATCH_SIZE))
        for batch in tqdm(batches, "fine-tuning", steps, leave=False, disable=None):
            optimizer.zero_grad()
            for rows, features in encoder.batches([items[row] for row in batch.tolist()]):
                targets = labels[batch[list(rows)]]
                loss = cross_entropy(head(features.float()), targets, reduction="sum")
                (loss / len(batch)).backward()
            optimizer.step()
            schedule.step()
    encoder.eval().zero_grad()
