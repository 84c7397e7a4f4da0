"""A predictor, stepped on its own output."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.datasets.samples import Inputs, Samples
from curvbench.evaluation.metrics import batch_terms, scoring_batch_size

# In `rel_l2`. A field that has nothing to do with the truth, but is of its size, scores √2.
DIVERGED_ERROR = 2.0

Predict = Callable[[Inputs], Floats]


def roll_out(predict: Predict, steps: Iterable[Inputs]) -> Iterator[Floats]:
    """Each step's prediction. Only the first state is true; sources and boundary values all are."""
    state: dict[str, Floats] = {}
    for given in steps:
        inputs = replace(given, fields={**given.fields, **state})
        with np.errstate(all="ignore"):
            prediction = inputs.impose(predict(inputs))
        yield prediction
        state = {
            name: np.concatenate([inputs.fields[name][:, 1:], prediction[:, None, :, i]], axis=1)
            for i, name in enumerate(inputs.targets)
        }


@dataclass(frozen=True)
class ErrorCurve:
    errors: list[float]  # the mean `rel_l2` after each step, until the rollout diverges
    diverged_at: int | None  # the first step, counted from 1, whose error passes the limit

    @property
    def badness(self) -> tuple[int, float]:
        """Surviving longer comes first, and then the mean error."""
        return -len(self.errors), float(np.mean(self.errors)) if self.errors else math.inf


def error_curve(predict: Predict, samples: Samples) -> ErrorCurve:
    totals, horizon = np.zeros(samples.windows), samples.windows
    limit = DIVERGED_ERROR * len(samples.trajectories)
    for steps in samples.sequences(scoring_batch_size(samples)):
        predictions = roll_out(predict, (batch.inputs for batch in steps))
        for step, (batch, prediction) in enumerate(zip(steps[:horizon], predictions, strict=False)):
            with np.errstate(all="ignore"):
                error, norm = batch_terms(batch, prediction)["rel_l2"].T
                totals[step] += np.sqrt(error / norm).sum()
            if not totals[step] <= limit:
                horizon = step
                break
    errors = (totals[:horizon] / len(samples.trajectories)).tolist()
    return ErrorCurve(errors, horizon + 1 if horizon < samples.windows else None)
