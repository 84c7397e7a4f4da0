"""The linear systems of an implicit step, for eight samples at once.

These solvers need positive definite matrices. Given others, they raise `SimulationFailed`, and
`ImplicitSolver`, which pivots, may still succeed.
"""

from abc import ABC, abstractmethod
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes.base import Equation
from curvbench.solvers.implicit import ImplicitSolver, Solve
from curvbench.solvers.lane_elements import LaneElements
from curvbench.solvers.linalg import cholesky, conjugate_gradients
from curvbench.solvers.linalg.simd import WIDTH, Rows, times
from curvbench.solvers.spaces.linear import FiniteElements
from curvbench.solvers.steppers.imex import Integrator, SimulationFailed

MAX_VERTICES = 2**18
MAX_OWN_VERTICES = 2**17  # with a factor for each lane
REDUCTION = 1e-2  # of the residual, in one of Newton's corrections
MAX_ITERATIONS = 300  # Past this many, factorising each sample's matrix is about as quick.


def suits_lanes(elements: FiniteElements, samples: int) -> bool:
    """Whether `lane_integrator` applies, pays, and takes no more than about 2 GB."""
    vertices = elements.mesh.vertex_count
    if elements.is_linear and samples < 3:  # Empty lanes cost as much as full ones.
        return False
    if elements.has_constant_conductivity:
        return vertices <= MAX_VERTICES
    is_symmetric = len(elements.equation.fields) == 1 and elements.has_symmetric_diffusion
    return is_symmetric and vertices <= (MAX_OWN_VERTICES if elements.is_linear else MAX_VERTICES)


def lane_integrator(mesh: Mesh, equation: Equation, fixed: Mask, step: float) -> Integrator:
    elements = LaneElements(mesh, equation)
    if elements.has_constant_conductivity:
        return Integrator(elements, fixed, step, SharedFactor)
    return Integrator(elements, fixed, step, OwnFactors if elements.is_linear else Iterative)


class SharedFactor(ImplicitSolver):
    """One matrix for all samples and all time."""

    def _invert(self, matrix: sparse.csr_array) -> Solve:
        try:
            return _solver_of(cholesky.factorize(matrix))
        except RuntimeError:
            raise SimulationFailed("has a singular matrix") from None


class _OwnMatrices(ImplicitSolver, ABC):
    system: LaneElements
    precision = "f8"

    def linearize(self, u: Floats, a: Floats | None) -> None:
        self._solves.clear()  # Factors are large, so the old ones go first.
        self._matrices = self.system.matrices(u, a, self.weight, self.precision)
        self._solves.append(self._invert_all(self._matrices[2]))

    def solve(self, b: Floats, given: Floats | float = 0.0) -> Floats:
        (solve,), fixed = self._solves, self._fixed[:, None]
        if not fixed.any():
            return solve(b[0])[None]
        lift = np.where(fixed, np.broadcast_to(given, b.shape)[0], 0)
        pull = times(self._matrices, lift.astype(self.precision))
        return (lift + solve(~fixed * (b[0] - pull)))[None]

    @abstractmethod
    def _invert_all(self, values: Floats) -> Solve:
        """For right-hand sides and solutions that are zero on the fixed vertices."""

    @cached_property
    def _places(self) -> tuple[Indices, Indices]:
        """Each entry's row and column."""
        return self.system.pattern.tocoo().coords


class OwnFactors(_OwnMatrices):
    """A matrix for each sample, which serves it for all time."""

    def _invert_all(self, values: Floats) -> Solve:
        (rows, columns), pattern = self._places, self._pattern
        is_cut = (self._fixed[rows] | self._fixed[columns]) & (rows != columns)
        entries = np.zeros((pattern.size, WIDTH))
        entries[pattern.entries(rows, columns)] = values * ~is_cut[:, None]
        return _solver_of(pattern.factorize(entries))

    @cached_property
    def _pattern(self) -> cholesky.Pattern:
        return cholesky.Pattern(self.system.pattern)


class Iterative(_OwnMatrices):
    """Matrices that keep changing. Steps are short, so mass keeps them well conditioned."""

    is_cheap_to_linearize = True
    precision = "f4"  # Newton's method needs only rough corrections.

    def _invert_all(self, values: Floats) -> Solve:
        scales = ~self._fixed[:, None] / _require_positive(values.take(self._diagonal, axis=0))
        return partial(_iterate, self._matrices, scales)

    @cached_property
    def _diagonal(self) -> Indices:
        return np.flatnonzero(np.equal(*self._places))


def _iterate(matrices: Rows, scales: Floats, b: Floats) -> Floats:
    norms = np.sqrt(np.einsum("vs,vs->s", b, b)) + np.finfo(float).tiny
    unit = (b / norms).astype(scales.dtype)  # The squares of a small residual would underflow.
    if (x := conjugate_gradients.solve(matrices, scales, unit, REDUCTION, MAX_ITERATIONS)) is None:
        raise SimulationFailed("did not converge")
    return x * norms


def _solver_of(factor: cholesky.Factor) -> Solve:
    _require_positive(factor.values[factor.starts[:-1]])

    def solve(b: Floats) -> Floats:
        assert b.shape == (len(factor.order), WIDTH)  # The loops check no bounds.
        return cholesky.solve(factor, np.ascontiguousarray(b))

    return solve


def _require_positive(pivots: Floats) -> Floats:
    if not (pivots > 0).all():
        raise SimulationFailed("has an indefinite matrix")
    return pivots
