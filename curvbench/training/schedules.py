"""The steps of a training run, in rounds. Each round ends with validation and a checkpoint."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from numpy.random import Generator

from curvbench.datasets.inputs import Batch
from curvbench.datasets.samples import Samples
from curvbench.training.budgets import BUDGETS
from curvbench.training.options import Options

WARM_UP = 0.1  # of all steps

Step = tuple[int, list[Batch]]  # its place among all steps, and its samples


def one_cycle(step: int, steps: int) -> float:
    """A linear rise to 1, and a cosine fall to 0."""
    rise = max(WARM_UP * steps, 1)
    if step < rise:
        return min((step + 1) / rise, 1)
    return (1 + math.cos(math.pi * (step - rise) / max(steps - rise, 1))) / 2


@dataclass(frozen=True)
class Epochs:
    """A round is one pass over the samples."""

    samples: Samples
    batch_size: int
    rounds: int
    unit = "epoch"

    @property
    def steps(self) -> int:
        return math.ceil(self.rounds * len(self.samples) / self.batch_size)

    def after(self, rounds: int) -> int:
        return rounds

    def round(self, done: int, rng: Generator) -> Iterator[Step]:
        seen = done * len(self.samples)
        for batches in self.samples.steps(self.batch_size, rng):
            yield seen // self.batch_size, batches
            seen += sum(len(batch.index) for batch in batches)


@dataclass(frozen=True)
class Steps:
    """A round is an even share of the steps, however many samples there are."""

    samples: Samples
    batch_size: int
    rounds: int
    steps: int
    unit = "step"

    def after(self, rounds: int) -> int:
        return self.steps * rounds // self.rounds

    def round(self, done: int, rng: Generator) -> Iterator[Step]:
        """It shuffles afresh, so that a checkpoint needs no place within a pass."""
        passes = (step for _ in count() for step in self.samples.steps(self.batch_size, rng))
        for step in range(self.after(done), self.after(done + 1)):
            yield step, next(passes)


Schedule = Epochs | Steps


def schedule_of(options: Options, samples: Samples) -> Schedule:
    assert options.batch_size
    if steps := options.train_steps:
        rounds = min(BUDGETS[options.budget].validations, steps)
        return Steps(samples, options.batch_size, rounds, steps)
    assert options.epochs
    return Epochs(samples, options.batch_size, options.epochs)
