"""Stencils are not symmetric, so a step with them can be unstable. This finds out by trying."""

import numpy as np

from curvbench.pdes.heat import Heat
from curvbench.pdes.wave import Wave
from curvbench.solvers.chebyshev import ChebyshevScheme
from curvbench.solvers.collocation import Collocation
from curvbench.solvers.differences import Differences

QUIET_STEPS = {1: 100, 2: 300}  # by the equation's order
OUTGROWN = 10.0  # times the greatest starting value


def screened(differences: Differences, order: int, dt: float, theta: float) -> Differences:
    """Step noise by the heat or the wave equation, and drop the stencils wherever it grows."""
    mesh, equation = differences.mesh, Heat() if order == 1 else Wave()
    # Dealt out by position, so that the numbering of the vertices does not matter.
    by_position = np.lexsort(mesh.vertices.T).argsort()
    noise = np.random.default_rng(0).uniform(-1, 1, (1, mesh.vertex_count, 1))[:, by_position]
    while differences.high.any():
        scheme = ChebyshevScheme(Collocation(differences, equation), dt, theta)
        u, change, still = noise, 0 * noise, 0 * noise
        for _ in range(QUIET_STEPS[order]):
            change = (order - 1) * change + scheme.difference(u, 0.0, None, still, change)
            u = u + change
            sizes = np.where(differences.high, np.nan_to_num(np.abs(u.ravel()), nan=np.inf), 0)
            if sizes.max() > OUTGROWN:
                break
        else:
            break
        differences = differences.without(sizes >= sizes.max() / 2)
    return differences
