"""Plane waves on a simulation's fine mesh, where NumPy's sines would cost more than the solves."""

import math

import numpy as np
from numpy.typing import DTypeLike

from curvbench.core.arrays import Floats
from curvbench.solvers.linalg.simd import compiled
from curvbench.symbolic.waves import History, PlaneWaves

# Taylor's coefficients, highest first. They are exact to rounding up to an eighth of a turn.
COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(8, -1, -1))
SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, -1, -1))


def history(waves: PlaneWaves, positions: Floats, dtype: DTypeLike) -> History:
    """`waves.at(positions)`, held and summed in this precision."""
    turns = waves.wavevectors / (2 * np.pi) @ positions.T
    basis = np.empty((2 * len(turns), len(positions)), dtype)
    _fill(turns.ravel(), *basis.reshape(2, -1))
    return lambda times: waves.weights(times).astype(dtype) @ basis


@compiled
def _fill(turns: Floats, cosines: Floats, sines: Floats) -> None:
    """Of a quarter of the angle, then doubled twice. With no branch or call, it is vectorised."""
    for i in range(len(turns)):
        x = (turns[i] - np.rint(turns[i])) * (np.pi / 2)
        c = s = 0.0
        for n in range(len(SINE)):
            c, s = c * (x * x) + COSINE[n], s * (x * x) + SINE[n]
        s *= x
        for _ in range(2):
            c, s = c * c - s * s, 2 * c * s
        cosines[i], sines[i] = c, s
