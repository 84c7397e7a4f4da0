"""A solver's errors on true trajectories, in few enough numbers to be differentiated cheaply."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from curvbench.baselines.classical.marching import Solver, as_targets, latest_frame
from curvbench.core.arrays import Floats
from curvbench.datasets.inputs import Batch

SKETCH = 128  # sums with random signs, which keep the norm of a field's errors to about 6%


class Rollouts:
    """Some true trajectories on one shape."""

    def __init__(self, steps: Sequence[Batch]) -> None:
        self.inputs, self.domain = steps[0].inputs, steps[0].inputs.domain
        rng = np.random.default_rng(0)
        self.sketches = [_sketch(self.domain.mass, rng) for _ in steps]
        self.truth = self._sketched([step.truth for step in steps])
        squares = sum(self.domain.mass @ step.variation**2 for step in steps)
        self.norms = np.sqrt(np.ravel(squares))[:, None]

    def errors(self, solver: Solver) -> Floats:
        """(trajectory · field, sum): each row's norm is about its `field_l2`."""
        state, frames = solver.lift(latest_frame(self.inputs)), []
        for _ in self.sketches:
            frames.append(as_targets(solver.sample(state := solver.advance(state)), self.inputs))
        return (self._sketched(frames) - self.truth) / np.where(self.norms, self.norms, np.inf)

    def _sketched(self, frames: Sequence[Floats]) -> Floats:
        columns = (x.swapaxes(0, 1).reshape(x.shape[1], -1) for x in frames)
        return np.sum([s @ x for s, x in zip(self.sketches, columns, strict=True)], axis=0).T


def _sketch(mass: Floats, rng: np.random.Generator) -> sparse.csr_array:
    signs, rows = rng.choice([-1, 1], len(mass)), rng.integers(SKETCH, size=len(mass))
    entries = signs * np.sqrt(mass), (rows, np.arange(len(mass)))
    return sparse.csr_array(entries, (SKETCH, len(mass)))
