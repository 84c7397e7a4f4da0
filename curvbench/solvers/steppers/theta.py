"""One linearly implicit step of linear elements."""

from collections.abc import Callable

import numpy as np

from curvbench.core.arrays import Floats, Mask
from curvbench.solvers.linalg.superlu import superlu
from curvbench.solvers.spaces.linear import FiniteElements, Linearisation

PIVOTING = 0.01  # A reaction can make the matrix indefinite.


class ThetaScheme:
    """(B + θ Δtᵏ J) δ = Δtᵏ residual(u), with δ the k-th difference in time.

    For k = 1 this is the θ-method, of second order at θ = ½ if J is Newton's and f and a are taken
    half a step ahead. For k = 2 it is Newmark's with β = θ, of second order for any θ.
    """

    def __init__(
        self, system: FiniteElements, fixed: Mask, dt: float, theta: float, kind: Linearisation
    ) -> None:
        self.system, self.kind, self.step_factor = system, kind, dt**system.order
        self._weight, self._fixed = (
            theta * self.step_factor,
            np.tile(fixed, len(system.equation.fields)),
        )
        self._is_shared = not theta or system.has_constant_jacobian(kind)
        self._shared: Callable[[Floats], Floats] | None = None

    @np.errstate(all="ignore")
    def difference(
        self, u: Floats, f: Floats | float, a: Floats | None, given: Floats | float
    ) -> Floats:
        """δ, from the present state u (field, vertex, sample) and δ on the fixed vertices."""
        right = self.step_factor * self.system.residual(u, f, a)
        b = np.where(self._fixed.reshape(len(u), -1, 1), given, right).reshape(-1, u.shape[-1])
        if self._is_shared:
            self._shared = self._shared or self._inverse(u, a, 0)
            return self._shared(b).reshape(u.shape)
        solved = [self._inverse(u, a, i)(column) for i, column in enumerate(b.T)]
        return np.stack(solved, axis=-1).reshape(u.shape)

    def _inverse(self, u: Floats, a: Floats | None, sample: int) -> Callable[[Floats], Floats]:
        matrix, own = self.system.mass, None if a is None else a[:, [sample]]
        if self._weight:
            matrix = matrix + self._weight * self.system.jacobian(u[..., [sample]], own, self.kind)
        free, fixed = np.flatnonzero(~self._fixed), np.flatnonzero(self._fixed)
        try:
            lu, order = superlu(matrix[free][:, free] if len(fixed) else matrix, PIVOTING)
        except RuntimeError:  # Singular, as when a state has blown up. Callers check for NaN.
            return lambda b: np.full_like(b, np.nan)
        free, coupling = free[order], matrix[:, fixed][free[order]]

        def solve(b: Floats) -> Floats:
            x = b.copy()
            x[free] = lu.solve(b[free] - coupling @ b[fixed])
            return x

        return solve
