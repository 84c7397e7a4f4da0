"""Ways to call a predictor: stepped on its own output, or against the clock."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from typing import Any

import numpy as np

from curvbench.core.arrays import Array, Floats
from curvbench.datasets.inputs import Batch, Inputs

Predict = Callable[[Inputs], Array]
# From consecutive steps of some trajectories to each step with its prediction, which is
# (sample, vertex, channel) or `Placed`.
Forecast = Callable[[Iterable[Batch]], Iterator[tuple[Batch, Any]]]


def roll_out(predict: Predict, steps: Iterable[Inputs]) -> Iterator[Array]:
    """Each step's prediction. Only the first state is true; sources and boundary values all are.

    On torch's tensors, gradients pass from each step to those before it.
    """
    last: tuple[Inputs, Array] | None = None
    for inputs in steps:
        if last:
            state = dict(last[0].state_after(last[1]))
            inputs = replace(inputs, fields={**inputs.fields, **state})
        with np.errstate(all="ignore"):
            prediction = inputs.impose(predict(inputs))
        yield prediction
        last = inputs, prediction


def stepped(predict: Predict) -> Forecast:
    def forecast(steps: Iterable[Batch]) -> Iterator[tuple[Batch, Floats]]:
        batches, given = tee(steps)
        return zip(batches, roll_out(predict, (batch.inputs for batch in given)), strict=True)

    return forecast


def looked_up(values: Sequence[Any]) -> Forecast:
    """Each sample's prediction, made beforehand: (vertex, channel), or a dictionary by target."""

    def prediction(batch: Batch) -> Any:
        found = _stacked([values[i] for i in batch.index])
        if isinstance(found, dict) and batch.is_plain:  # Only so is a change a metric's reference.
            return np.concatenate([found[name] for name in batch.inputs.targets], axis=-1)
        return found

    return lambda steps: ((batch, prediction(batch)) for batch in steps)


def _stacked(samples: Sequence[Any]) -> Any:
    if isinstance(samples[0], dict):
        return {name: _stacked([x[name] for x in samples]) for name in samples[0]}
    return np.array([np.ma.filled(x.astype(float), np.nan) for x in samples])


@dataclass
class Stopwatch:
    predict: Predict
    clock: Callable[[], float] = time.perf_counter
    seconds: float = 0.0
    samples: int = 0

    def __call__(self, inputs: Inputs) -> Floats:
        start = self.clock()
        prediction = self.predict(inputs)
        self.seconds += self.clock() - start
        self.samples += len(inputs)
        return prediction

    @property
    def seconds_per_sample(self) -> float:
        return self.seconds / self.samples
