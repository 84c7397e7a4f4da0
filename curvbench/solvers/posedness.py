"""Whether a system can be followed forwards in time from a state."""

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.jacobian import Jacobian

CELLS = 200  # in which it is tried
DIRECTIONS = np.array([[1, 0], [0, 1], [1, 1], [1, -1]])
WAVENUMBERS = 1e3, 1e4  # in a cell's own coordinates


def require_well_posed(discrete: Discrete, state: Floats) -> None:
    """With its coefficients frozen, ever shorter waves must not grow ever faster."""
    compiled = discrete.compiled
    jacobian = Jacobian(discrete, compiled.whole, state)
    for e, capacity in enumerate(jacobian.capacities):
        if not (capacity > 0).all():
            raise CurvbenchError(
                f"The factor of {compiled.rows[e].split()[0]}'s time derivative falls to "
                f"{np.min(capacity):.3g}, but it must be positive."
            )
    long, short = (_growth_rates(jacobian, k) for k in WAVENUMBERS)
    noise = 1e-9 * np.abs(short).max(axis=-1)
    if (short.real.max(axis=-1) > 3 * long.real.max(axis=-1).clip(0) + noise).any():
        raise CurvbenchError(
            "The equations are ill-posed: the shorter a wave, the faster it grows, as in backward "
            "diffusion. Check the sign of each div and lap, and that every diffusivity is positive "
            "for the parameters and the --initial values."
        )


def _growth_rates(jacobian: Jacobian, wavenumber: float) -> Floats:
    """(direction, cell, lane, mode), at the first node of some cells."""
    discrete, count = jacobian.discrete, len(jacobian.part)
    grid, some = discrete.grid, slice(None, None, -(-len(discrete.grid.cells) // CELLS))
    nodes, geometry = grid.cells[some, 0], grid.quadrature.geometry[:, 0, some].T
    jets = np.c_[np.ones(len(DIRECTIONS)), 1j * wavenumber * DIRECTIONS]
    squares = ((wavenumber * DIRECTIONS @ geometry[:, 1:7].reshape(-1, 2, 3)) ** 2).sum(axis=-1).T
    symbols = np.zeros((count, count, *squares.shape, discrete.numbers.shape[1]), complex)
    for (e, f), pointwise in jacobian.pointwise.items():
        symbols[e, f] = pointwise[nodes] - squares[..., None] * jacobian.diffusive.get((e, f), 0)
        for k, (a, b) in enumerate(jacobian.part.cell_derivatives.get((e, f), ())):
            term = jacobian.in_cells[e, f][k, 0, some] / geometry[:, :1]
            symbols[e, f] += (jets[:, a].conj() * jets[:, b])[:, None, None] * term
        symbols[e, f] /= jacobian.capacities[e][nodes]
    m = np.nan_to_num(np.moveaxis(symbols, (0, 1), (-2, -1)), posinf=0, neginf=0)
    if (n := len(discrete.evolving)) < count:
        m = (
            m[..., :n, :n]
            - m[..., :n, n:] @ np.linalg.pinv(m[..., n:, n:], 1e-300) @ m[..., n:, :n]
        )
    return np.linalg.eigvals(m)
