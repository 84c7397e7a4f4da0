"""The solution of a steady problem, if it has exactly one."""

from contextlib import suppress

import numpy as np

from curvbench.core.arrays import Floats, Mask
from curvbench.core.errors import CurvbenchError
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.evolution import BlowUp, started
from curvbench.solvers.jacobian import Jacobian
from curvbench.solvers.sampling import Values
from curvbench.solvers.steppers.newton import Newton, NoSolution

TOLERANCE = 1e-7
ELSEWHERE = -2, 2  # times a solution's size: where others are looked for


@np.errstate(all="ignore")
def equilibrium(discrete: Discrete, guess: Values, tolerance: float = TOLERANCE) -> Floats:
    """The state, which has no rows. The solution is among the constrained ones."""
    state = started(discrete, guess)
    for e, row in enumerate(discrete.compiled.unknowns):
        if row not in guess and (discrete.fixed or not discrete.constrained.is_linear):
            values, is_free = discrete.constraints[e], discrete.is_free[e]
            usual = values[~is_free].sum(axis=0) / max((~is_free).sum(), 1)
            # Some diffusivities vanish at zero.
            values[is_free] = np.where(usual == 0, not discrete.constrained.is_linear, usual)
    with suppress(NoSolution):
        Newton(discrete, tolerance).solve(state)
        if np.isfinite(discrete.constraints.sum()):
            return state
    raise BlowUp(
        "No steady state was found. Check that the sources are finite and cannot run away, give a "
        "first guess with --initial, or follow the problem in time."
    )


@np.errstate(all="ignore")
def require_unique(discrete: Discrete, state: Floats) -> None:
    """Once it is solved. A first guess of the user's own chooses among separate solutions.

    Another that is unstable does not count, as the negative root of a radiating surface.
    """
    if discrete.constrained.is_linear:  # Its factorisation has shown that.
        return
    Newton(discrete, TOLERANCE).require_unique(state)
    z, grid, found = discrete.constraints, discrete.grid, discrete.constraints.copy()
    for factor in ELSEWHERE if not discrete.problem.starts else ():
        z[:] = factor * np.abs(found).max(axis=1, keepdims=True)
        discrete.impose(state)
        with suppress(NoSolution):
            Newton(discrete, TOLERANCE).solve(state)
            differs = (grid.norms(z - found) > 1e-3 * grid.norms(found)).any(axis=0)
            if differs.any() and (differs & ~_repels(discrete, state, found - z)).any():
                raise CurvbenchError(
                    "The steady problem has no unique solution: two first guesses lead to two "
                    "different ones. Choose with --initial, or follow the problem in time."
                )
    z[:] = found


def _repels(discrete: Discrete, state: Floats, direction: Floats) -> Mask:
    """For each lane: whether a small step from this solution would grow, as the fields diffuse."""
    part = discrete.constrained
    jacobian, before = Jacobian(discrete, part, state), discrete.evaluate(part, state)
    signs = [np.sign(np.mean(jacobian.diffusivity(e, e))) for e in range(len(part))]
    discrete.constraints += 1e-4 * direction
    growth = discrete.grid.means(direction * (discrete.evaluate(part, state) - before))
    return np.array(signs) @ growth > 0
