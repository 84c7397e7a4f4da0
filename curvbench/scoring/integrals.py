"""The errors in the integrals, such as drag, that follow from predicted fields."""

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.datasets.fields import Field
from curvbench.datasets.inputs import Batch, Placed
from curvbench.datasets.integrals import predicted_integrals
from curvbench.datasets.samples import Samples
from curvbench.scoring.metrics import as_pooled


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
            inputs = (self.samples.fields[name] for name in names if name not in batch.targets)
            given = {x: np.array([self._input(x, i) for i in batch.index]) for x in inputs}
            for side, targets in enumerate(both):
                fields = (self.samples.fields[name] for name in names if name in targets)
                own = {x: _bare(x, targets[x.name]) for x in fields}
                found = integral.of_batch(batch.inputs.domain, given | own)
                self._values[integral.name][batch.index, side] = found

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

    def _input(self, field: Field, index: int) -> Floats:
        """As it is stored, at the time of this sample's targets."""
        samples, (place, start) = self.samples, divmod(index, self.samples.windows)
        frame = slice(start + samples.header.window, start + samples.header.window + 1)
        (values,) = samples.read(field.name, samples.trajectories[[place]], frame)
        return values[0] if field.moves else values


def _bare(field: Field, values: Floats) -> Floats:
    """From (sample, row, component), without the axes that a number or a scalar lacks."""
    return {"number": values[:, 0, 0], "scalar": values[..., 0], "vector": values}[field.kind]
