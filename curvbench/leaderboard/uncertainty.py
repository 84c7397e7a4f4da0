"""Intervals and ties. docs/leaderboard.md states the rules."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TypeVar

import numpy as np
from scipy.special import stdtrit

from curvbench.core.arrays import Floats
from curvbench.evaluation.scoring.metrics import reduce

CONFIDENCE = 0.95
RESAMPLES = 1000
SEED = 0
BATCH_VALUES = 2**20  # resamples times samples at once

T = TypeVar("T")


@dataclass(frozen=True)
class Estimate:
    """A model's score, with what is known of its noise."""

    seeds: Floats  # each seed's score
    resampled: Floats  # their mean, on each resample of the test set
    units: int  # independent test samples, or groups of them

    @cached_property
    def mean(self) -> float:
        return float(self.seeds.mean())

    @cached_property
    def interval(self) -> tuple[float, float]:
        low, high = np.quantile(self.resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
        return float(low), float(high)

    @cached_property
    def relative(self) -> Floats:
        return self.resampled / self.mean

    def is_tied_with(self, other: "Estimate") -> bool:
        return are_tied([self], [other])

    @cached_property
    def seed_noise(self) -> list[tuple[float, int]]:
        """The relative variance of the mean, and its degrees of freedom, if they can be told."""
        count = len(self.seeds)
        return [((self.seeds / self.mean).var(ddof=1) / count, count - 1)] if count > 1 else []


def are_tied(ones: Sequence[Estimate], others: Sequence[Estimate]) -> bool:
    """Welch's test on the logarithm of the ratio, since errors span decades.

    With an estimate for each of several tasks, the ratio is that of their geometric means.
    """
    is_perfect = [not all(x.mean for x in side) for side in (ones, others)]
    if any(is_perfect):
        return all(is_perfect)
    gap, sources = 0.0, []  # each source of noise: its part of the variance, and its freedom
    for one, other in zip(ones, others, strict=True):
        gap += math.log(one.mean) - math.log(other.mean)
        paired = one.relative - other.relative
        sources.append((paired.var() * one.units / (one.units - 1), one.units - 1))
        sources += one.seed_noise + other.seed_noise
    variance = sum(part for part, _ in sources)
    if not variance:
        return not gap
    freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in sources)
    return bool(abs(gap) <= stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(variance))


def ties_among(estimates: Mapping[T, Sequence[Estimate]]) -> dict[T, list[T]]:
    """For each entry, the others with which it is tied."""
    ties: dict[T, list[T]] = {entry: [] for entry in estimates}
    for one, other in combinations(estimates, 2):
        if are_tied(estimates[one], estimates[other]):
            ties[one].append(other)
            ties[other].append(one)
    return ties


def resampled_scores(metric: str, runs: Sequence[Floats], groups: Sequence[int]) -> Floats:
    """(run, resample), from each run's terms (sample, 2). All runs meet the same resamples."""
    scores = np.empty((len(runs), RESAMPLES))
    for resamples, samples in _resamples(groups):
        for row, terms in zip(scores, runs, strict=True):
            with np.errstate(all="ignore"):  # A resample may hold only samples that never change.
                row[resamples] = reduce(metric, terms.take(samples, axis=0))
    return scores


def _resamples(groups: Sequence[int]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Whole groups, drawn with replacement: batches of resamples, and the samples of each."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(np.take(groups, order), return_index=True, return_counts=True)
    generator, step = np.random.default_rng(SEED), max(BATCH_VALUES // len(groups), 1)
    for first in range(0, RESAMPLES, step):
        draws = generator.integers(len(sizes), size=(min(step, RESAMPLES - first), len(sizes)))
        lengths = sizes[draws].sum(axis=1)
        for length in np.unique(lengths):  # Groups may differ in size, and a batch is an array.
            (batch,) = np.nonzero(lengths == length)
            drawn = draws[batch].ravel()
            shifts = starts[drawn] - (np.cumsum(sizes[drawn]) - sizes[drawn])
            positions = np.arange(len(batch) * length) + shifts.repeat(sizes[drawn])
            yield first + batch, order[positions].reshape(len(batch), length)
