"""An update inside a Lightning Trainer of your own."""

from functools import partial
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from retain.core.networks import frozen_copy, hold_batch_statistics
from retain.core.rows import Rows
from retain.core.task import Task
from retain.engines.base import Job
from retain.engines.reference import ReferenceEngine
from retain.sketching import Sketch
from retain.strategies.base import Strategy
from retain.training.history import History
from retain.training.scenario import Scenario
from retain.training.schedule import Plan, Stage
from retain.updating.arrays import read_rows
from retain.updating.mismatch import refuse_mismatch
from retain.updating.network import checked_history
from retain.updating.settings import UpdateSettings
from retain.updating.training import choose_strategy, history_after, sketch_keeper
from retain.updating.working_copy import WorkingCopy


class UpdateModule(LightningModule):
    """Teaches new rows to `self.model`, a widened copy. After `fit`, `self.sketch` covers them too.

    Pass `fit` a loader of (inputs, targets), or override `configure_optimizers`, to change either.
    """

    def __init__(
        self,
        model: nn.Module,
        inputs: Any,
        targets: Any = None,
        *,
        sketch: Sketch | None = None,
        strategy: Strategy | None = None,
        lr: float = 0.003,
    ) -> None:
        super().__init__()
        self.rows, self.sketch, self.lr = read_rows(inputs, targets), sketch, lr
        self.working = WorkingCopy(model, self.rows)
        self.settings = UpdateSettings.compose("update", [])
        self.history = checked_history(History.from_sketch(sketch), self.working, self.rows)
        refuse_mismatch(self.working, self.rows, self.history)
        self.model, self.adapted = self.working.network, self.working.adapted
        self.method = choose_strategy(self.settings, strategy)
        self.teacher = frozen_copy(self.adapted)

    def on_train_start(self) -> None:
        # Every `fit` starts from the old sketch, so that no row enters it twice.
        self.keeper = sketch_keeper(self.method, self.history, self.settings)
        objective, stages = self.working.objective, [Stage(self.rows, Plan(None))]
        scenario = Scenario(stages, objective.classes, prior=self.history)
        known = None if (mask := scenario.prior_classes) is None else mask.to(self.device)
        rows, teacher = self.rows.to(self.device), self.teacher.eval()
        self.task = Task(self.adapted, rows, objective, teacher, known, scenario.old_share(0), 1)
        hold_batch_statistics(self.adapted.train())
        self.method.begin_task(self.task)
        step_loss = partial(self.method.step_loss, self.task) if self.method.step_loss else None
        job = Job(
            self.adapted, self.trainer.optimizers[0], self.method.penalty, step_loss=step_loss
        )
        self.engine = ReferenceEngine(job)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return self.engine.loss(self.method.terms(self.task, Rows(*batch)))

    def on_before_optimizer_step(self, _: torch.optim.Optimizer) -> None:
        if self.method.before_step:
            self.method.before_step(self.task)

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        super().optimizer_step(*arguments, **options)
        if self.method.after_step:
            self.method.after_step(self.adapted)

    def on_train_end(self) -> None:
        self.method.end_task(self.task)
        history = history_after(self.task, self.history, self.method, self.keeper)
        self.model, self.sketch = self.working.finished(), history.as_sketch()

    def train_dataloader(self) -> DataLoader[Any]:
        return DataLoader(TensorDataset(self.rows.inputs, self.rows.targets), 64, shuffle=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.model.parameters(), self.lr)
