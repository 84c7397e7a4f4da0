"""The one training loop."""

import math
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from curvbench.core.allocator import keep_freed_memory
from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.core.progress import progress
from curvbench.datasets.inputs import Batch, Inputs
from curvbench.datasets.samples import Samples
from curvbench.scoring.scores import main_score
from curvbench.training.checkpoints import (
    Attributes,
    generator_state,
    load_checkpoint,
    restore_generator,
    save_checkpoint,
)
from curvbench.training.devices import deterministic_if_possible
from curvbench.training.objective import Objective
from curvbench.training.optimisation import Average, Optimisation
from curvbench.training.schedules import Schedule
from curvbench.training.weights import load_weights, weights_of


@contextmanager
def without_subnormals() -> Iterator[None]:
    """A saturated softmax fills the gradients with them, and some processors then crawl.

    A forward pass must keep them: SciPy's k-d tree, for one, crashes without.
    """
    were_flushed = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(were_flushed)


@dataclass
class History:
    """For each round, the mean training loss and the main metric on validation data."""

    loss: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    seconds: float = 0.0
    step_seconds: float = 0.0  # without validation
    samples: int = 0  # that those steps saw
    diverged: bool = False

    @property
    def best_round(self) -> int:
        """Counted from 1. Without validation it is the last."""
        return 1 + int(np.argmin(self.validation)) if self.validation else len(self.loss)

    @property
    def least_error(self) -> float:
        return math.inf if self.diverged else min(self.validation, default=math.inf)


class Training:
    def __init__(self, objective: Objective, schedule: Schedule, lr: float, seed: int) -> None:
        self.objective, self.network = objective, objective.stepper.network
        self.schedule, self.seed = schedule, seed
        self.history, self.best = History(), weights_of(self.network)
        decay = objective.options.weight_decay
        self.optimisation = Optimisation(self.network, lr, schedule.steps, decay)
        self._parameters = list(self.network.parameters())
        self.device = objective.stepper.device
        self.average = Average(self.optimisation.parameters, objective.options.ema)
        holders = *self.network.modules(), *self.optimisation.optimizers
        self.attributes = [Attributes(holder) for holder in holders]
        self.rng = np.random.default_rng(seed)

    def run(
        self,
        title: str,
        validation: Samples | None,
        checkpoint: Path | None,
        report: Callable[[History, dict[str, Tensor]], None],
    ) -> History:
        """Leaves the network at the round that was best on `validation`, or else at the last.

        With a `checkpoint` file, each round is saved there, and training goes on from it.
        """
        state = checkpoint and load_checkpoint(checkpoint, self.device)
        if state and state["device"] == self.device.type:  # Else the run would be neither's.
            self._restore(state)
        keep_freed_memory()
        history = self.history
        with progress(title, self.schedule.rounds) as advance:
            advance(len(history.loss))
            while len(history.loss) < self.schedule.rounds:
                start = time.perf_counter()
                loss = self._round()
                with self.average.applied():
                    error = 0.0 if validation is None else self._validate(validation)
                    weights = weights_of(self.network)
                history.seconds += time.perf_counter() - start
                if not math.isfinite(loss):
                    history.diverged = True
                    break
                if error < min(history.validation, default=math.inf):
                    self.best = weights
                history.loss.append(loss)
                if validation is not None:
                    history.validation.append(error)
                self.optimisation.end_round(loss if validation is None else error)
                if checkpoint:
                    self._save(checkpoint)
                report(history, weights)
                advance(note=f"validation {error:.3g}" if error else f"loss {loss:.3g}")
        load_weights(self.network, self.best)
        return history

    def _round(self) -> float:
        self.network.train()
        start, seen = time.perf_counter(), 0
        total = torch.zeros((), dtype=torch.float64, device=self.device)  # To read it is to wait.
        for place, batches in self.schedule.round(len(self.history.loss), self.rng):
            for loss, count in deterministic_if_possible(partial(self._gradient, batches)):
                total.add_(loss, alpha=count)
            if self.objective.own_loss and not (self.history.samples or seen):
                self._require_finite_start(total.item())
            self.optimisation.step(place)
            self.average.update()
            seen += sum(len(batch.index) for batch in batches)
        mean = total.item() / seen
        self.history.step_seconds += time.perf_counter() - start
        self.history.samples += seen
        return mean

    def _gradient(self, batches: list[Batch]) -> list[tuple[Tensor, int]]:
        """Of the mean loss. Each batch's loss and size come back."""
        for parameter in self._parameters:  # `zero_grad` would look for them at every step.
            parameter.grad = None
        losses, count = [], sum(len(batch.index) for batch in batches)
        for batch in batches:  # One call of a network sees one shape.
            loss = self.objective(batch, self.rng)
            with without_subnormals():
                (loss * (len(batch.index) / count) if batches[1:] else loss).backward()
            losses.append((loss.detach(), len(batch.index)))
        return losses

    def _require_finite_start(self, loss: float) -> None:
        """Later on it would be divergence, but no rate has acted yet."""
        gradients = (p.grad for p in self._parameters if p.grad is not None)
        if math.isfinite(loss) and all(g.is_sparse or g.isfinite().all() for g in gradients):
            return
        what = "has a gradient that is not finite" if math.isfinite(loss) else f"is {loss}"
        raise CurvbenchError(
            f"{type(self.network).__name__}.loss {what} on the first batch, before any training. "
            "Look for a logarithm, a root or a division at zero or below."
        )

    def _validate(self, samples: Samples) -> float:
        """With the training's noise, the same each round: else the least robust round would win."""
        rng = np.random.default_rng(self.seed)

        def predict(inputs: Inputs) -> Floats:
            return self.objective.stepper.predict(self.objective.disturbed(inputs, rng))

        error = main_score(predict, samples, self.schedule.batch_size)
        return error if math.isfinite(error) else math.inf  # An early rollout may blow up.

    def _save(self, path: Path) -> None:
        state = {
            "network": weights_of(self.network),
            "attributes": [attributes.state() for attributes in self.attributes],
            "best": self.best,
            "device": self.device.type,
            "average": (self.average.values, self.average.steps),
            "optimisation": self.optimisation.state(),
            "history": asdict(self.history),
            "generators": [generator_state(generator) for generator in self._generators],
        }
        if (kind := self.device.type) != "cpu":
            state[kind] = torch.get_device_module(kind).get_rng_state(self.device)
        save_checkpoint(path, state)

    def _restore(self, state: dict[str, Any]) -> None:
        self.history, self.best = History(**state["history"]), state["best"]
        self.average.values, self.average.steps = state["average"]
        load_weights(self.network, state["network"])
        self.optimisation.restore(state["optimisation"])
        for attributes, saved in zip(self.attributes, state["attributes"], strict=True):
            attributes.restore(saved)
        for generator, saved in zip(self._generators, state["generators"], strict=True):
            restore_generator(generator, saved)
        if (kind := self.device.type) != "cpu":
            torch.get_device_module(kind).set_rng_state(state[kind], self.device)

    @property
    def _generators(self) -> tuple[Any, ...]:
        """A network may draw from any library's global one."""
        return self.rng, torch.default_generator, random, np.random
