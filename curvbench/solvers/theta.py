"""One linearly implicit step."""

import numpy as np

from curvbench.core.arrays import Floats, Mask
from curvbench.solvers.elements import FiniteElements, Linearisation
from curvbench.solvers.implicit import ImplicitSystem


class ThetaScheme:
    """(M + θ Δtᵏ J) δ = Δtᵏ (−L(u)u + M(r + f)), with δ the k-th difference in time.

    For k = 1 this is the θ-method, of second order at θ = ½ if J is Newton's and f and a are taken
    half a step ahead. For k = 2 it is Newmark's with β = θ, of second order for any θ.
    """

    def __init__(
        self, elements: FiniteElements, fixed: Mask, dt: float, theta: float, kind: Linearisation
    ) -> None:
        self.elements = elements
        self.step_factor = dt**elements.equation.order
        self.system = ImplicitSystem(elements, fixed, theta * self.step_factor, kind)

    def difference(
        self, u: Floats, f: Floats | float, a: Floats | None, given: Floats | float
    ) -> Floats:
        """δ, from the present state u (field, vertex, sample) and δ on the fixed vertices."""
        elements = self.elements
        self.system.linearize(u, a)
        with np.errstate(all="ignore"):
            force = elements.diffusion(u, a) + elements.weigh(elements.reaction(u, a) + f)
            return self.system.solve(self.step_factor * force, given)
