"""Stencils are not symmetric, so a step with them can be unstable. This finds out by trying."""

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.pdes.heat import Heat
from curvbench.pdes.wave import Wave
from curvbench.solvers.spaces.collocation import Collocation
from curvbench.solvers.spaces.differences import Differences
from curvbench.solvers.steppers.chebyshev import ChebyshevScheme

MOST_STEPS = {1: 100, 2: 300}  # by the equation's order
DIED, OUTGROWN = 0.02, 10.0  # times the greatest starting value


def screened(differences: Differences, order: int, dt: float, theta: float) -> Differences:
    """Step noise by the heat or the wave equation, and drop the stencils wherever it grows."""
    equation = Heat() if order == 1 else Wave()
    while differences.high.any():
        sizes = _noise_after_steps(ChebyshevScheme(Collocation(differences, equation), dt, theta))
        if sizes.max() <= OUTGROWN:
            break
        differences = differences.without(sizes >= sizes.max() / 2)
    return differences


def _noise_after_steps(scheme: ChebyshevScheme) -> Floats:
    """Its size at the vertices that have a stencil, as soon as it has grown or died."""
    mesh, high = scheme.collocation.differences.mesh, scheme.collocation.differences.high
    # Dealt out by position, so that the numbering of the vertices does not matter.
    by_position = np.lexsort(mesh.vertices.T).argsort()
    u = np.random.default_rng(0).uniform(-1, 1, (1, mesh.vertex_count, 1))[:, by_position]
    change = still = np.zeros_like(u)
    for _ in range(MOST_STEPS[scheme.order]):
        change = (scheme.order - 1) * change + scheme.difference(u, 0.0, None, still, change)
        u = u + change
        sizes = np.where(high, np.nan_to_num(np.abs(u.ravel()), nan=np.inf), 0)
        if not DIED < sizes.max() <= OUTGROWN:
            break
    return sizes
