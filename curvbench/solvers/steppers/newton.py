"""Solves for the fields that have no time derivative, which in a steady problem are all."""

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.jacobian import Jacobian, Matrix
from curvbench.solvers.linalg.factors import Inverse
from curvbench.solvers.linalg.simd import WIDTH

MAX_ITERATIONS = 200
CONTRACTION = 0.3  # Factors are kept while each correction is less than this share of the last.
ROUND_OFF = {"f8": 1e-11, "f4": 1e-5}  # of a field
CONDITION = 1e11  # With a diagonal of one, a matrix whose inverse is larger counts as singular.


class NoSolution(ArithmeticError):
    pass


class Newton:
    """Far from the solution it takes implicit Euler steps, each of about the field's own size."""

    def __init__(self, discrete: Discrete, tolerance: float) -> None:
        """`tolerance` is relative to how much each field varies."""
        self.discrete, self.part, self.tolerance = discrete, discrete.constrained, tolerance
        self._kept = discrete.conditions.kept
        self._inverse: Inverse | None = self._kept.get(Newton)

    def solve(self, state: Floats) -> None:
        """In place, from the values that they have."""
        discrete, grid, z = self.discrete, self.discrete.grid, self.discrete.constraints
        discrete.impose(state)
        if self.part.is_linear and not self.part.changes:
            self._inverse = self._inverse or self._linear(state)
            z += discrete.solve(self._inverse, self._residual(state))
            return
        residual, last, least = self._residual(state), np.inf, grid.norms(z)
        for _ in range(MAX_ITERATIONS):
            if not np.isfinite(residual).all():
                break
            is_fresh = self._inverse is None
            inverse = self._inverse = self._inverse or self._damped(state, residual, least)
            z += (correction := discrete.solve(inverse, residual))
            floor = ROUND_OFF[grid.dtype] * np.maximum(grid.norms(z), least) + np.finfo(float).tiny
            sizes = grid.norms(correction)
            if (sizes <= self.tolerance * grid.variations(z) + floor).all():
                return
            size = (sizes / floor).max()
            if not (is_fresh or size < CONTRACTION * last or np.isinf(last)):
                self._inverse = None
                if not size < last:
                    z -= correction
            residual, last = self._residual(state), size
        self._inverse = None
        raise NoSolution

    def require_unique(self, state: Floats) -> None:
        """Among its neighbours: the Jacobian must be regular."""
        self._require_regular(matrix := self._matrix(state), matrix.inverse())

    def _residual(self, state: Floats) -> Floats:
        residual = self.discrete.evaluate(self.part, state)
        residual *= self.discrete.grid.mass_in_lanes
        return residual

    def _matrix(self, state: Floats) -> Matrix:
        jacobian = Jacobian(self.discrete, self.part, state)
        return jacobian.matrix(jacobian.is_same_for_all)

    def _linear(self, state: Floats) -> Inverse:
        """The first samples with these conditions show whether they determine a solution."""
        inverse = (matrix := self._matrix(state)).inverse()
        if Newton not in self._kept:
            self._require_regular(matrix, inverse)
            self._kept[Newton] = None if self.part.depends_on else inverse
        return inverse

    def _damped(self, state: Floats, residual: Floats, least: Floats) -> Inverse:
        if self.part.is_linear:
            return self._linear(state)
        discrete, grid = self.discrete, self.discrete.grid
        sizes = np.maximum(grid.norms(discrete.constraints), least)
        rates = np.abs(residual).sum(axis=1) / (grid.mass.sum() * np.where(sizes, sizes, 1))
        return Jacobian(discrete, self.part, state).matrix(is_shared=False).inverse(rates)

    def _require_regular(self, matrix: Matrix, inverse: Inverse) -> None:
        discrete, rows = self.discrete, matrix.blocks.rows
        sums = np.transpose([np.bincount(rows, x) for x in np.abs(np.atleast_2d(matrix.values.T))])
        shares = np.random.default_rng(0).uniform(size=len(sums))
        probe = sums * (shares * discrete.is_free[self.part.rows].ravel())[:, None] * np.ones(WIDTH)
        sizes = np.abs(inverse(probe.astype(discrete.grid.dtype, "C"))).max(axis=1)
        if not sizes.max() < CONDITION:
            e, node = divmod(int((~(sizes < CONDITION)).argmax()), len(discrete.grid.mass))
            where = ", ".join(f"{x:.6g}" for x in discrete.grid.points[node])
            raise CurvbenchError(
                f"The problem has no unique solution: its equations do not determine "
                f"{self.part.names[e]} on the part that holds ({where}). Most often nothing sets a "
                "field's level, so that any constant could be added to it. Give a --fixed value, "
                '--convection with h > 0, or a term that damps it, as in "u - lap(u) = f".'
            )
