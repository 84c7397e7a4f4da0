"""The errors in the integrals, such as drag, that follow from predicted fields."""

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.datasets.inputs import Batch, Placed
from curvbench.datasets.integrals import predicted_integrals
from curvbench.datasets.samples import Samples
from curvbench.evaluation.scoring.metrics import as_pooled


class IntegralErrors:
    """Each is scored as a number is, in `field_l2/NAME`, but is no part of `field_l2`."""

    def __init__(self, samples: Samples) -> None:
        self.samples, self.integrals = samples, predicted_integrals(samples.header)
        self._values = {x.name: np.zeros((len(samples), 2)) for x in self.integrals}

    def add(self, batch: Batch, prediction: Floats | Placed) -> None:
        if not self.integrals:
            return
        both = batch.placed(prediction), {name: x.values for name, x in batch.targets.items()}
        for integral, names in self.integrals.items():
            for k, index in enumerate(batch.index):
                given = {n: self._input(n, index) for n in names if n not in batch.targets}
                for side, targets in enumerate(both):
                    frame = given | {n: targets[n][k] for n in names if n in targets}
                    values = {self.samples.fields[n]: x.squeeze() for n, x in frame.items()}
                    value = integral.of_frame(batch.inputs.domain, values)
                    self._values[integral.name][index, side] = value

    @property
    def terms(self) -> dict[str, Floats]:
        """(trajectory, 2): the squared error, and the variance."""
        terms = {}
        for name, (predicted, true) in ((n, x.T) for n, x in self._values.items()):
            variance = self.samples.spreads[name] ** 2
            squares = np.c_[(predicted - true) ** 2, np.full_like(true, variance)]
            sums = squares.reshape(-1, self.samples.windows, 2).sum(axis=1)
            terms[f"field_l2/{name}"] = as_pooled(sums)
        return terms

    def _input(self, name: str, index: int) -> Floats:
        """As it is stored, at the time of this sample's targets."""
        samples, (place, start) = self.samples, divmod(index, self.samples.windows)
        frame = slice(start + samples.header.window, start + samples.header.window + 1)
        return np.asarray(samples.read(name, samples.trajectories[[place]], frame)[0])
