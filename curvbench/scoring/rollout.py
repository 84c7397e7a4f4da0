"""How the error of a rollout grows."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.datasets.samples import Samples
from curvbench.scoring.metrics import METRICS, Metric, mean_ratio
from curvbench.scoring.stepping import Predict, stepped


@dataclass(frozen=True)
class ErrorCurve:
    errors: list[float]  # the mean after each step, until the rollout diverges
    diverged_at: int | None  # the first step, counted from 1, whose error passes the limit

    @property
    def badness(self) -> tuple[int, float]:
        """Surviving longer comes first, and then the mean error."""
        return -len(self.errors), float(np.mean(self.errors)) if self.errors else math.inf


def error_curve(predict: Predict, samples: Samples) -> ErrorCurve:
    metric, horizon = METRICS[samples.header.rules.curve], samples.windows
    typical = _typical_references(metric, samples) if metric.over == "field" else None
    totals, count = np.zeros(horizon), len(samples.trajectories)
    for steps in samples.sequences(samples.batch_size):
        for step, (batch, prediction) in enumerate(islice(stepped(predict)(steps), horizon)):
            with np.errstate(all="ignore"):
                terms = metric.terms(batch, prediction)
                if typical is None:
                    terms = terms.sum(axis=1, keepdims=True)
                else:
                    terms[..., 1] = typical[batch.index // samples.windows]
                totals[step] += mean_ratio(terms).sum()
            if not totals[step] <= metric.diverged * count:
                horizon = step
                break
    errors = (totals[:horizon] / count).tolist()
    return ErrorCurve(errors, horizon + 1 if horizon < samples.windows else None)


def _typical_references(metric: Metric, samples: Samples) -> Floats:
    """(trajectory, target), as a mean over time: one frame's own may fade to nothing."""
    sums = np.zeros((len(samples.trajectories), len(samples.header.targets)))
    for batch in samples.batches(samples.batch_size):
        np.add.at(sums, batch.index // samples.windows, metric.terms(batch, batch.truth)[..., 1])
    return sums / samples.windows
