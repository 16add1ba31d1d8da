"""The one training loop. It runs by itself, or a chunk at a time under the LightningModule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from retain.core.clock import Clock
from retain.core.errors import RetainError
from retain.core.networks import (
    bare_parameters,
    frozen_copy,
    hold_batch_statistics,
    outputs_of,
    reset_weights,
)
from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import Term, check_terms
from retain.engines.base import Engine, EngineChoice, Evaluation, Job, Precision
from retain.engines.choice import choose_engine
from retain.engines.ema import EMA
from retain.strategies.base import Strategy
from retain.training import snapshots
from retain.training.progress import Progress
from retain.training.rates import Rates
from retain.training.scenario import Scenario
from retain.training.schedule import CHUNK_ROWS, Chunk, make_chunks, reseed, rows_of
from retain.training.scorecard import Scorecard

_BEGIN, _TRAIN, _END = range(3)  # parts of a task that draw their own random numbers


@dataclass(frozen=True)
class Ranks:
    """This process among those of a distributed run."""

    rank: int = 0
    count: int = 1
    backward: Callable[[Tensor], None] | None = None  # which also averages the ranks' gradients
    broadcast: Callable[[Any], Any] | None = None  # from rank 0


class Learner:
    """Takes a model through a scenario's tasks under a strategy, in chunks of many steps."""

    def __init__(
        self,
        model: nn.Module,
        strategy: Strategy,
        scenario: Scenario,
        objective: Objective,
        make_optimizer: Callable[[Iterable[nn.Parameter]], Optimizer],
        *,
        seed: int = 0,
        engine: EngineChoice = "auto",
        precision: Precision = "32",
        scorecard: Scorecard | None = None,
        chunk_rows: int = CHUNK_ROWS,
    ) -> None:
        strategy.check(objective)
        if scenario.prior:
            strategy.require_no_old_task(type(strategy).__name__)
        self.model, self.strategy = model, strategy
        self.scenario, self.objective, self.scorecard = scenario, objective, scorecard
        self.make_optimizer = make_optimizer
        self.seed, self.engine_choice, self.step_precision = seed, engine, precision
        self.chunks = make_chunks(scenario.stages, chunk_rows)
        self.clock, self.device, self.ranks = Clock(), torch.device("cpu"), Ranks()
        self.shows_progress = False
        self.reseed: Callable[..., int] = reseed
        self._progress: Progress | None = None
        self.task: Task | None = None
        self.on_first_task_trained: Callable[[dict[str, Any]], None] | None = None
        self.shared_first_task: dict[str, Any] | None = None  # loaded in place of training it
        self._engine: Engine | None = None
        self.ema: EMA | None = None
        self._interrupted: dict[str, Any] | None = None
        bare = bare_parameters(model) if strategy.restart and scenario.prior is None else {}
        self._initial = {name: parameter.detach().clone() for name, parameter in bare.items()}

        self.chunks_done = 0
        self.seen = 0  # new samples, over all tasks
        self.known_classes = scenario.prior_classes
        self.engine_name: str | None = None
        self.losses: list[tuple[int, float]] = []
        self.scalars: list[tuple[int, str, float]] = []  # samples seen, a name and its value
        self.notes: list[str] = []
        self.pictures: dict[str, Tensor] = {}

    def to(self, device: torch.device) -> None:
        self.device = device
        self.model.to(device)
        self.strategy.to(device)
        if self.scorecard:
            self.scorecard.to(device)

    def run(self, after_chunk: Callable[[], object] = lambda: None) -> None:
        """Train on every chunk that is left."""
        while self.chunks_done < len(self.chunks):
            self.train_chunk()
            after_chunk()

    def train_chunk(self) -> None:
        chunk = self.chunks[self.chunks_done]
        if self.task is None or self.task.index != self._index(chunk.stage):
            self._begin_task(chunk)
        assert self.task is not None
        if chunk.stage or self.shared_first_task is None:
            self._train(self.task, chunk)
        self.seen += chunk.stop - chunk.start
        self.chunks_done += 1
        if chunk.is_last:
            self._end_task(self.task, chunk)
        for name, value in self.strategy.take_logged().items():
            self.scalars.append((self.seen, f"strategy/{name}", value))
        if self.shows_progress and self.ranks.rank == 0:
            self._progress = self._progress or Progress(self)
            self._progress.show()
        if self.chunks_done == len(self.chunks):
            self.clock.switch(None)

    def snapshot(self) -> snapshots.Snapshot:
        return snapshots.take(self)

    def restore(self, snapshot: snapshots.Snapshot) -> None:
        """Make the next run go on from a snapshot."""
        snapshots.restore(self, snapshot)
        self._interrupted = snapshot

    def make_task(self, stage: int) -> Task:
        index, heads, known = self._index(stage), self.scenario.heads, self.known_classes
        return Task(
            self.model,
            self.scenario.stages[stage].training_rows().to(self.device),
            self.objective,
            old_model=frozen_copy(self.model) if index else None,
            old_classes=None if known is None else known.to(self.device),
            old_share=self.scenario.old_share(stage),
            index=index,
            heads=None if heads is None else heads.to(self.device),
            augment=self.scenario.augment or nn.Identity(),
            ranks=self.ranks.count,
            inputs_are_features=self.scenario.inputs_are_features,
            is_trial=self.scenario.is_trial,
        )

    def trained_parameters(self) -> list[nn.Parameter]:
        both = dict.fromkeys([*self.model.parameters(), *self.strategy.parameters()])
        return [parameter for parameter in both if parameter.requires_grad]

    def _index(self, stage: int) -> int:
        return stage + (self.scenario.prior is not None)

    def _begin_task(self, chunk: Chunk) -> None:
        index, stage = self._index(chunk.stage), self.scenario.stages[chunk.stage]
        self.clock.switch("update" if index else "initial")
        self.reseed(self.device, self.seed, chunk.stage, _BEGIN)
        self.task = task = self.make_task(chunk.stage)
        if index and not (self.strategy.learns or self.strategy.predict):
            task.seen_classes = task.old_classes
        self.model.train()
        if index and self.strategy.restart:
            reset_weights(self.model, self._initial)
        elif index and self.scenario.hold_batch_norm:
            hold_batch_statistics(self.model)
        if self._interrupted:
            kept = snapshots.on_device(self._interrupted["strategy"], self.device)
            snapshots.load_what_fits(self.strategy, kept)
        elif self.scorecard and not index:
            with self.clock.phase("evaluate"):
                self.scorecard.record_untrained(task)
        self.strategy.begin_task(task)
        # Only now, since the strategy may have added or frozen parameters.
        self.to(self.device)
        self.optimizer = self.make_optimizer(self.trained_parameters())
        self._engine = None
        self.ema = EMA(self.model, stage.plan.average) if stage.plan.average else None
        if index:
            self._note_absent_classes(task)
            self.pictures = self.strategy.pictures(task)
        if self._interrupted and chunk.start:
            snapshots.resume_task(self, self._interrupted)
        self._interrupted = None
        self._rates = Rates(self.optimizer, stage)
        done = [each for each in self.chunks[: self.chunks_done] if each.stage == chunk.stage]
        for earlier, (_, loss) in zip(done, self.losses[-len(done) :], strict=False):
            self._rates.advance(earlier, loss)

    def _train(self, task: Task, chunk: Chunk) -> None:
        evaluation = self._evaluation(task, chunk)
        if task.index and not self.strategy.learns:
            self._evaluate_unchanged(evaluation)
            return
        plan = self.scenario.stages[chunk.stage].plan
        rank, ranks = self.ranks.rank, self.ranks.count
        self.reseed(self.device, self.seed, chunk.stage, _TRAIN, chunk.start, rank)
        batch = rows_of(chunk, task.rows, plan, self.seed)[rank::ranks]
        batch = Rows(task.augment(batch.inputs), batch.targets)
        batch_size = chunk.batch_size // ranks
        terms = (self.strategy.terms if task.index else self.strategy.first_terms)(task, batch)
        check_terms(terms, len(batch), self.objective.outputs)
        loss = float(self._engine_for(task, terms, batch_size).run(terms, batch_size, evaluation))
        seen = self.seen + chunk.stop - chunk.start
        # A last step can overflow the weights after its own loss was finite.
        weights = [p.detach().sum() for p in self.model.parameters()] if chunk.is_last else []
        if not torch.tensor([loss, *weights]).isfinite().all():
            raise RetainError(
                f"the loss became non-finite in task {task.index + 1}, by sample {seen}; "
                "lower optimizer.lr or the strategy's strength, gain or alpha, or check the inputs"
            )
        self.losses.append((seen, loss))
        if plan.scheduler:
            self.scalars.append((seen, "train/lr", float(self.optimizer.param_groups[0]["lr"])))
        self._rates.advance(chunk, loss)

    def _engine_for(self, task: Task, terms: list[Term], batch_size: int) -> Engine:
        if self._engine is None:
            strategy = self.strategy
            job = Job(
                self.model,
                self.optimizer,
                strategy.penalty,
                strategy.after_step,
                self.ranks.backward,
                self.step_precision,
                self.ema,
                strategy.whitening(),
                partial(strategy.step_loss, task) if strategy.step_loss else None,
                partial(strategy.before_step, task) if strategy.before_step else None,
            )
            untimed = partial(self.clock.phase, None)
            self._engine = choose_engine(self.engine_choice, job, terms, batch_size, untimed)
            self.engine_name = self._engine.name
        return self._engine

    def _evaluation(self, task: Task, chunk: Chunk) -> Evaluation | None:
        scorecard = self.scorecard
        if scorecard is None or not (stops := scorecard.stops(chunk)):
            return None

        def record(stop: int, outputs: Tensor) -> None:
            scorecard.record(task, self.strategy, self.seen + stop * chunk.batch_size, outputs)

        timed = partial(self.clock.phase, "evaluate")
        return Evaluation(scorecard.inputs(chunk.stage + 1), stops, record, timed)

    def _evaluate_unchanged(self, evaluation: Evaluation | None) -> None:
        if evaluation:
            with evaluation.timed():
                outputs = outputs_of(self.model, evaluation.inputs)
                for stop in evaluation.stops:
                    evaluation.record(stop, outputs)

    def _end_task(self, task: Task, chunk: Chunk) -> None:
        if task.index and self.chunks_done == len(self.chunks):
            self.clock.switch("keep")  # this serves an update that is yet to come
        if self.ema:
            self.ema.adopt()
        if not chunk.stage:
            self._share_first_task()
        self.reseed(self.device, self.seed, chunk.stage, _END)
        self.strategy.end_task(task)
        if self.ranks.broadcast:
            # Devices round differently, and every rank must go on from the same sketch.
            kept = self.ranks.broadcast(snapshots.on_device(self.strategy.state_dict(), "cpu"))
            self.strategy.load_state_dict(snapshots.on_device(kept, self.device))
        self.known_classes = task.seen_classes
        if self.scorecard:
            with self.clock.phase("evaluate"):
                self.scorecard.record_task(task, self.strategy, self.seen)

    def _share_first_task(self) -> None:
        if shared := self.shared_first_task:
            snapshots.load_what_fits(self.model, shared["model"])
            self.losses, self.engine_name = shared["losses"], shared["engine"]
        elif self.on_first_task_trained:
            state = self.model.state_dict()
            self.on_first_task_trained(
                {"model": state, "losses": self.losses, "engine": self.engine_name}
            )

    def _note_absent_classes(self, task: Task) -> None:
        if task.old_classes is None or task.new_classes is None or task.heads is not None:
            return
        note = "this strategy will not protect old classes that the new data lacks; sampling does"
        absent = (task.old_classes & ~task.new_classes).any()
        if absent and not self.strategy.protects_absent_classes and note not in self.notes:
            self.notes.append(note)
