"""Predictions as a file, by which anyone can score a run again without its model."""

import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.inputs import Batch, Placed
from curvbench.datasets.reader import Dataset
from curvbench.datasets.samples import Samples
from curvbench.scoring.stepping import Forecast

HARMLESS = 1e-4  # rounding, as a share of the error
CLOSER = (
    4  # how many times closer to the true frame before it a prediction must be, to give it away
)


def is_rollout(dataset: Dataset) -> bool:
    return dataset.header.rollout and len(dataset.times) - dataset.header.window > 1


@dataclass
class Recording:
    """A forecast that remembers what it has predicted."""

    forecast: Forecast
    samples: Samples
    _values: dict[int, Placed] = field(default_factory=dict)

    def __call__(self, steps: Iterable[Batch]) -> Iterator[tuple[Batch, Any]]:
        for batch, prediction in self.forecast(steps):
            placed = {n: _compact(x, batch, n) for n, x in batch.placed(prediction).items()}
            for place, index in enumerate(batch.index.tolist()):
                self._values[index] = {name: x[place] for name, x in placed.items()}
            yield batch, prediction

    def write(self, path: Path) -> None:
        """As an .npz file that `--predictions` takes. `np.savez` reserves some names."""
        with zipfile.ZipFile(path, "w") as archive:
            for name in self.samples.header.targets:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, self._joined(name), allow_pickle=False)

    def _joined(self, name: str) -> Floats:
        """(sample, row, component), or (time, point, component) if the meshes differ in size."""
        frames = [self._values[index][name] for index in range(len(self.samples))]
        if name in self.samples.numbers:
            return np.concatenate(frames)
        if len({x.shape for x in frames}) == 1:
            return np.stack(frames)
        steps = self.samples.windows
        return np.stack([np.concatenate(frames[step::steps]) for step in range(steps)])


def _compact(values: Floats, batch: Batch, name: str) -> Floats:
    """In single precision, where that changes no score."""
    single, error = values.astype(np.float32), batch.targets[name].error_of(values)
    return single if _squared(single - values) <= HARMLESS**2 * _squared(error) else values.copy()


def require_rolled_out(forecast: Forecast, samples: Samples) -> None:
    """A rollout cannot follow the true frames one step behind, since it never sees them."""
    lag = error = drift = 0.0
    for steps in samples.scored(samples.batch_size):
        last: Placed = {}
        for batch, prediction in forecast(steps):
            now, true_before = batch.placed(prediction), batch.placed(batch.inputs.current)
            for name in last:
                lag += _squared(now[name] - true_before[name])
                drift += _squared(last[name] - true_before[name])
                error += _squared(batch.targets[name].error_of(now[name]))
            last = now
    if CLOSER**2 * lag < min(error, drift):
        raise CurvbenchError(
            "These predictions are no rollout: each is far closer to the true frame before it than "
            "the model's own previous prediction was. Give --from-true-frames instead of --rollout."
        )


def _squared(values: Floats) -> float:
    return float(np.nansum(values**2))
