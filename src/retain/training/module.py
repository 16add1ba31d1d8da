"""The LightningModule that drives the loop in experiments."""

from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.utils.data import DataLoader

from retain.core.errors import RetainError
from retain.training.learner import Learner, Ranks


class LearnerModule(LightningModule):
    """One Lightning batch is a chunk of many steps, since Lightning's own work for a batch costs
    more than a small step does."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.learner, self.model, self.strategy = learner, learner.model, learner.strategy
        self.threads = torch.get_num_threads()

    def configure_optimizers(self) -> None:
        """The learner makes a fresh one for each task."""

    def train_dataloader(self) -> DataLoader[int]:
        remaining: Any = range(self.learner.chunks_done, len(self.learner.chunks))
        return DataLoader(remaining, batch_size=None)

    def on_train_start(self) -> None:
        torch.set_num_threads(self.threads)  # a spawned rank starts with one for every core
        self.learner.to(self.device)
        if (count := self.trainer.world_size) > 1:
            self.synchronised = set(self.learner.trained_parameters())
            broadcast = self.trainer.strategy.broadcast
            self.learner.ranks = Ranks(self.global_rank, count, self._backward, broadcast)

    def _backward(self, loss: Tensor) -> None:
        groups = self.learner.optimizer.param_groups
        if {parameter for group in groups for parameter in group["params"]} != self.synchronised:
            raise RetainError("DDP cannot run a strategy that adds or freezes parameters")
        self.manual_backward(loss)

    def training_step(self, _: int) -> None:
        self.learner.train_chunk()
