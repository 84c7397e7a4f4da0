"""One linearly implicit step."""

import numpy as np

from curvbench.core.arrays import Floats, Mask
from curvbench.solvers.implicit import ImplicitSolver
from curvbench.solvers.system import Linearisation, System


class ThetaScheme:
    """(B + θ Δtᵏ J) δ = Δtᵏ residual(u), with δ the k-th difference in time.

    For k = 1 this is the θ-method, of second order at θ = ½ if J is Newton's and f and a are taken
    half a step ahead. For k = 2 it is Newmark's with β = θ, of second order for any θ.
    """

    def __init__(
        self, system: System, fixed: Mask, dt: float, theta: float, kind: Linearisation
    ) -> None:
        self.system = system
        self.step_factor = dt**system.order
        self.solver = ImplicitSolver(system, fixed, theta * self.step_factor, kind)

    def difference(
        self, u: Floats, f: Floats | float, a: Floats | None, given: Floats | float
    ) -> Floats:
        """δ, from the present state u (field, vertex, sample) and δ on the fixed vertices."""
        self.solver.linearize(u, a)
        with np.errstate(all="ignore"):
            return self.solver.solve(self.step_factor * self.system.residual(u, f, a), given)
