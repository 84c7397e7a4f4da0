"""Solves for the fields that have no time derivative, which in a steady problem are all."""

from contextlib import suppress
from operator import sub

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.pdes.language.formula import TIME
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.jacobian import Jacobian
from curvbench.solvers.linalg.simd import WIDTH
from curvbench.solvers.systems.factors import Factors, Singular

MAX_ITERATIONS = 200
CONTRACTION = 0.3  # Factors are kept while each correction is less than this share of the last.
ROUND_OFF = 1e-11  # of a field
CONDITION = 1e11  # With a diagonal of one, a matrix whose inverse is larger counts as singular.


class NoSolution(ArithmeticError):
    pass


class Newton:
    """Far from the solution it takes implicit Euler steps, each of about the field's own size."""

    def __init__(self, discrete: Discrete, tolerance: float) -> None:
        """`tolerance` is relative to how much each field varies."""
        self.discrete, self.part, self.tolerance = discrete, discrete.constrained, tolerance
        compiled = discrete.compiled
        self._factors: Factors | None = None
        self._is_linear = compiled.is_linear(self.part)
        changing = {
            *compiled.unknowns,
            TIME,
            *(n for n, x in discrete.problem.known.items() if x.moves),
        }
        self._is_direct = self._is_linear and not compiled.jacobian_depends_on(self.part) & changing

    def solve(self, state: Floats) -> None:
        """In place, from the values that they have."""
        discrete, grid, z = self.discrete, self.discrete.grid, self.discrete.constraints
        residual, last, least = discrete.evaluate(self.part, state), np.inf, grid.norms(z)
        for _ in range(MAX_ITERATIONS):
            if not np.isfinite(residual).all():
                break
            is_fresh = self._factors is None
            factors = self._factors = self._factors or self._factorized(state, residual, least)
            z -= (correction := factors.solve(residual))
            if self._is_direct:
                return
            floor = ROUND_OFF * np.maximum(grid.norms(z), least) + np.finfo(float).tiny
            excess = (grid.norms(correction) / (self.tolerance * grid.variations(z) + floor)).max()
            if excess <= 1:
                return
            size = (grid.norms(correction) / floor).max()
            if not (is_fresh or size < CONTRACTION * last or np.isinf(last)):
                self._factors = None
                if not size < last:
                    z += correction
            residual, last = discrete.evaluate(self.part, state), size
        self._factors = None
        raise NoSolution

    def require_unique(self, state: Floats) -> None:
        """Among its neighbours: the Jacobian must be regular."""
        self._regular(self._matrices(state))

    def _matrices(self, state: Floats) -> list[sparse.csr_array]:
        jacobian = Jacobian(self.discrete, self.part, state)
        return jacobian.matrices(jacobian.is_same_for_all)

    def _factorized(self, state: Floats, residual: Floats, least: Floats) -> Factors:
        if self._is_linear:
            return self._regular(self._matrices(state))
        discrete, grid = self.discrete, self.discrete.grid
        is_free, sizes = (
            discrete.is_free[self.part],
            np.maximum(grid.norms(discrete.constraints), least),
        )
        rates = grid.shares @ np.abs(residual * is_free[..., None]) / np.where(sizes, sizes, 1)
        matrices = Jacobian(discrete, self.part, state).matrices(is_shared=False)
        shifts = (sparse.diags_array((rate[:, None] * is_free).ravel()) for rate in rates.T)
        try:
            return Factors(list(map(sub, matrices, shifts)), grid.elimination_order)
        except Singular:
            raise self._not_unique() from None

    def _regular(self, matrices: list[sparse.csr_array]) -> Factors:
        rows = np.array([abs(matrix).sum(axis=1) for matrix in matrices]).T
        probe = rows[:, np.arange(WIDTH).clip(max=len(matrices) - 1)]
        probe = probe * np.random.default_rng(0).uniform(size=(len(probe), 1))
        with suppress(Singular):
            factors = Factors(matrices, self.discrete.grid.elimination_order)
            if np.abs(factors.solve(probe)).max() < CONDITION:
                return factors
        raise self._not_unique()

    def _not_unique(self) -> CurvbenchError:
        names = " and ".join(self.discrete.compiled.rows[e] for e in self.part)
        return CurvbenchError(
            f"The problem has no unique solution: its equations do not determine {names}. Most "
            "often nothing sets a field's level, so that any constant could be added to it. Give a "
            '--fixed value, --convection, or a term that damps it, as in "u - lap(u) = f".'
        )
