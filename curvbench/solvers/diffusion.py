"""The implicit stages of a one-step equation: U = target + weight · div(κ∇U), for one field."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np
from sympy import Expr, S

from curvbench.core.arrays import Floats, Mask
from curvbench.core.errors import CurvbenchError
from curvbench.pdes import CustomEquation, Heat
from curvbench.pdes.language.formula import TIME
from curvbench.pdes.named import COEFFICIENT
from curvbench.pdes.problem import BoundaryValueProblem
from curvbench.solvers.discrete import Discrete, Forcing
from curvbench.solvers.jacobian import Jacobian, Matrix
from curvbench.solvers.linalg import conjugate_gradients
from curvbench.solvers.linalg.factors import Inverse
from curvbench.solvers.spaces.grid import Grid

TOLERANCE = 1e-6  # of Newton's method, relative to a stage's change
MAX_ITERATIONS = 50


class SimulationFailed(CurvbenchError):
    def __str__(self) -> str:
        return (
            f"The simulation {self.args[0]}. Try a smaller --dt, and check that the equation's "
            "terms are finite and keep solutions bounded."
        )


class Diffusion:
    """Fields are (node, lane). With a coefficient that `moves`, no matrix serves two stages."""

    def __init__(self, kappa: Expr, grid: Grid, fixed: Mask, weight: float, moves: bool = False):
        self.grid, self.weight, self._is_free = grid, weight, ~fixed
        self.discrete = Discrete(_problem(kappa), grid, Forcing({TIME: np.zeros(1)}, {}))
        self.discrete.is_free[0], self.part = ~fixed, self.discrete.evolving
        self._is_linear, self._inertia = (
            self.part.is_linear and not moves,
            grid.mass[:, None] / weight,
        )
        self._inverse: Inverse | None = None

    def begin(self, samples: int) -> None:
        """Only a matrix that is the same for all samples is kept."""
        self.discrete.set_forcing(Forcing({TIME: np.zeros(samples)}, {}))
        self._inverse = None if self.part.depends_on else self._inverse

    @np.errstate(all="ignore")
    def __call__(
        self, target: Floats, guess: Floats, a: Floats | None, rim: Floats | float, base: Floats
    ) -> Floats:
        """U is `rim` on the fixed nodes. Its error is small beside its distance from `base`."""
        self.discrete.hold({COEFFICIENT: a} if a is not None and len(self.discrete.others) else {})
        if self._is_linear:
            self._inverse = self._inverse or self._factorized(guess)
            return self._inverse(self._with(self._inertia * target, rim))
        iterate = self._newton if self.part.is_symmetric else self._chord
        for u, errors in islice(iterate(guess, target, rim), MAX_ITERATIONS):
            if not (errors > TOLERANCE * _largest(u - base) + 1e-14 * _largest(u)).any():
                return u
        raise SimulationFailed("did not converge")

    def _newton(
        self, u: Floats, target: Floats, rim: Floats | float
    ) -> Iterator[tuple[Floats, Floats]]:
        """With a fresh Jacobian each time. Steps are short, so mass keeps it well conditioned.

        Convergence quickens, so its last rate bounds the next.
        """
        last: Floats | float = 0.0
        stiffness = self.grid.stiffness
        while True:
            right, matrix = self._residual(u, target, rim), self._matrix(u, is_shared=False)
            values = matrix.shifted(np.array([[1 / self.weight]]), "f4")
            rows, diagonal = (
                (stiffness.indptr, stiffness.indices, values),
                matrix.blocks.diagonals[0, 0],
            )
            change = conjugate_gradients.roughly(rows, values[diagonal], self._is_free, right)
            change = self._factorized(u)(right) if change is None else change
            if self._is_free.all():  # A rough solve must still conserve the integral.
                change = change + (right - self._inertia * change).sum(axis=0) / self._inertia.sum()
            u, sizes = u + change, _largest(change)
            yield u, sizes * np.fmin(sizes / last, 1)
            last = sizes

    def _chord(
        self, u: Floats, target: Floats, rim: Floats | float
    ) -> Iterator[tuple[Floats, Floats]]:
        """With the same Jacobian for as long as it halves the corrections."""
        last = math.inf
        while True:
            self._inverse = self._inverse or self._factorized(u)
            sizes = _largest(change := self._inverse(self._residual(u, target, rim)))
            if sizes.max() > last / 2:
                self._inverse, last = None, math.inf
                yield u, np.full_like(sizes, math.inf)
            else:
                u, last = u + change, sizes.max()
                yield u, sizes

    def _residual(self, u: Floats, target: Floats, rim: Floats | float) -> Floats:
        rate = self.discrete.evaluate(self.part, u[None])[0]
        return self._with(self._inertia * (self.weight * rate + target - u), rim - u)

    def _with(self, b: Floats, given: Floats | float) -> Floats:
        return b if self._is_free.all() else np.where(self._is_free[:, None], b, given)

    def _matrix(self, u: Floats, is_shared: bool | None = None) -> Matrix:
        jacobian = Jacobian(self.discrete, self.part, u[None])
        return jacobian.matrix(jacobian.is_same_for_all if is_shared is None else is_shared)

    def _factorized(self, u: Floats) -> Inverse:
        return self._matrix(u).inverse(np.array([[1 / self.weight]]))


@lru_cache(16)
def _problem(kappa: Expr) -> BoundaryValueProblem:
    return BoundaryValueProblem(pde=CustomEquation(base=Heat(), kappa=kappa, r=S.Zero))


def _largest(u: Floats) -> Floats:
    """Each sample's maximum norm."""
    return np.abs(u.T, order="C").max(axis=1)
