"""The errors that a physicist would look at, such as that in the energy, beside the norms."""

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.datasets.inputs import Batch
from curvbench.datasets.samples import Samples
from curvbench.pdes import make_physics
from curvbench.pdes.physics import TimeDependent


class PhysicalErrors:
    """For each quantity Q of the equation, `physical/Q` is √(Σₜ(Q̂ − Q)² / ΣₜQ²) in a trajectory."""

    def __init__(self, samples: Samples) -> None:
        self.samples, self._terms = samples, dict[str, Floats]()
        self.physics = samples.header.physics and make_physics(**samples.header.physics)

    def add(self, batch: Batch, prediction: Floats) -> None:
        if not isinstance(self.physics, TimeDependent):
            return
        inputs = batch.inputs
        predicted, true = (
            self.physics.quantities(
                inputs.domain.mesh, {name: x[:, -1] for name, x in inputs.state_after(values)}
            )
            for values in (prediction, batch.truth)
        )
        for name in true:
            terms = self._terms.setdefault(f"physical/{name}", np.zeros((len(self.samples), 2)))
            terms[batch.index] = np.c_[predicted[name] - true[name], true[name]] ** 2

    @property
    def terms(self) -> dict[str, Floats]:
        """(trajectory, 2): the squared norms of the error and of its reference."""
        windows = self.samples.windows
        return {name: x.reshape(-1, windows, 2).sum(axis=1) for name, x in self._terms.items()}
