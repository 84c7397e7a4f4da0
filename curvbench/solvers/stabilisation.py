"""Dissipation for fields that are carried faster than they diffuse across a cell.

Galerkin's method lets their shortest waves grow. So the part of each gradient that jumps between
cells is diffused (Codina's orthogonal subscales, 2000), which conserves a field and spares what is
smooth.
"""

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.jacobian import Jacobian
from curvbench.solvers.linalg.simd import WIDTH

STRENGTH = 0.25  # times the speed and the spacing of the nodes


def _viscosity(jacobian: Jacobian, e: int) -> Floats:
    """(node, lane): what a field's own diffusivity lacks."""
    grid, nine = jacobian.discrete.grid, jacobian.in_cells[e, e]
    weights = grid.geometry[:, :, :1]
    terms = np.nan_to_num(nine / weights[..., None]).reshape(*nine.shape[:2], 3, 3, WIDTH)
    metric = grid.tangents @ grid.tangents.mT
    velocity = terms[:, :, 1:, 0] - terms[:, :, 0, 1:]
    speed = np.sqrt((velocity * (metric @ velocity)).sum(axis=2))
    spread = -(metric[..., None] * terms[:, :, 1:, 1:]).sum(axis=(2, 3)) / 2
    spacing = np.sqrt(weights.sum(axis=1, keepdims=True) / weights.shape[1])
    lacking = grid.averaging @ (STRENGTH * spacing * speed - spread).reshape(-1, WIDTH)
    return (lacking - jacobian.diffusive.get((e, e), 0)).clip(0) / jacobian.capacities[e]


class Stabilisation:
    """For the speeds of one state."""

    def __init__(self, discrete: Discrete, state: Floats) -> None:
        self.grid = grid = discrete.grid
        self.is_free, self.weights = discrete.is_free, dict[int, Floats]()
        if carried := discrete.compiled.carried:
            jacobian, weights = (
                Jacobian(discrete, discrete.evolving, state),
                grid.geometry[:, :, :1],
            )
            for e in carried:
                if (viscosity := _viscosity(jacobian, e)).any():
                    self.weights[e] = (weights * viscosity[grid.cells]).reshape(-1, WIDTH)

    def add_to(self, rates: Floats, state: Floats) -> None:
        grid = self.grid
        for e, weights in self.weights.items():
            shares = (self.is_free[e] / grid.mass)[:, None]
            for derivative in grid.derivatives:
                slope = derivative @ state[e]
                jump = slope - (grid.averaging @ slope)[grid.cells.ravel()]
                rates[e] -= shares * (derivative.T @ (weights * jump))
