"""An equation's operator, evaluated at the vertices from high-order derivatives.

States have the axes (field, vertex, sample), and coefficients (vertex, sample).
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sympy import Matrix, expand_mul

from curvbench.core.arrays import Floats
from curvbench.manifolds import operators
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes.base import Equation, State
from curvbench.pdes.chain_rule import divergence_form
from curvbench.solvers.spaces.differences import Differences
from curvbench.solvers.spaces.linear import FiniteElements
from curvbench.symbolic.numeric import ArrayFunction, vectorize


class FrozenOperator(NamedTuple):
    """The operator's derivative, roughly: δ ↦ diffusivity · Δδ + reaction · δ."""

    diffusivity: Floats  # (field, vertex, sample): the greatest in any direction
    reaction: Floats | None  # (field, field, vertex, sample)


class Collocation:
    def __init__(self, differences: Differences, equation: Equation) -> None:
        self.differences, self.equation = differences, equation
        self._kappa, self._reaction = equation.terms()
        mesh = differences.mesh
        near_low = Mesh(mesh.vertices, mesh.faces[differences.low[mesh.faces].any(axis=1)])
        self._elements = FiniteElements(near_low, equation)

    def operator(self, u: Floats, a: Floats | None) -> Floats:
        """div(κ∇u) + r. Its values on the fixed vertices mean nothing."""
        values = np.stack([self._strong_form(u, a, field) for field in range(len(u))])
        elements, low = self._elements, self.differences.low
        if low.any() and not elements.has_constant_conductivity:
            diffusion = elements.implicit(u, a)[:, low] / elements.mesh.vertex_areas[low, None]
            values[:, low] = diffusion + elements.explicit(u, a)[:, low]
        return values

    def stiffness(self, u: Floats, a: Floats | None) -> FrozenOperator:
        diffusivity, reaction = [], []
        for field, kappa in enumerate(self._kappa):
            slope = self._slope_on_faces(u[field]) if self._has_slope(field) else 0.0
            across, along, *rates = _rates(self.equation, field)(
                u[0], u[-1], slope, 1.0 if a is None else a
            )
            own = np.fmax(np.fmax(across, along), 0)
            # A poor conductor beside a good one responds at the good one's speed.
            diffusivity.append(own if kappa.is_number else np.maximum(own, self._nearby @ own))
            reaction.append(rates)
        if not self._elements.has_explicit:
            return FrozenOperator(np.stack(diffusivity), None)
        return FrozenOperator(np.stack(diffusivity), np.nan_to_num(reaction, posinf=0, neginf=0))

    def _strong_form(self, u: Floats, a: Floats | None, field: int) -> Floats:
        kappa, state = self._kappa[field], State()
        laplacian = self.differences.laplacian @ u[field]
        slope = uphill_curvature = alignment = crossing = np.zeros(())
        if not kappa.is_number or self._has_slope(field):
            x, y = gradient = self._gradient(u[field])
            square = x * x + y * y
            slope = np.sqrt(square)
            if kappa.has(state.slope):
                xx, xy = (self.differences.hessian @ u[field]).reshape(gradient.shape)
                curving = x * x * xx + 2 * x * y * xy + y * y * (laplacian - xx)
                uphill_curvature = curving / np.where(square > 0, square, 1)
            if a is not None and kappa.has(state.a):
                alignment = (self._gradient(a) * gradient).sum(axis=0)
            if len(u) > 1 and kappa.has((state.v, state.u)[field]):
                crossing = (self._gradient(u[1 - field]) * gradient).sum(axis=0)
        values, _ = divergence_form(self.equation, field)(
            *(u[0], u[-1], slope, 1.0 if a is None else a),
            *(laplacian, uphill_curvature, alignment, crossing),
        )
        return values

    def _has_slope(self, field: int) -> bool:
        return any(term[field].has(State().slope) for term in (self._kappa, self._reaction))

    def _gradient(self, values: Floats) -> Floats:
        return (self.differences.gradient @ values).reshape(2, *values.shape)

    def _slope_on_faces(self, values: Floats) -> Floats:
        """Round each vertex. Unlike the slope at the vertex, it sees a peak or a zigzag."""
        to_faces, to_vertices = self._face_maps
        return np.sqrt(to_vertices @ (to_faces @ values) ** 2)

    @cached_property
    def _nearby(self) -> sparse.csr_array:
        """The mean over each vertex's neighbours."""
        adjacency = self.differences.mesh.adjacency
        return sparse.diags_array(1 / adjacency.sum(axis=1)) @ adjacency

    @cached_property
    def _face_maps(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The gradient on each face, and the mean of its components' sum round each vertex."""
        mesh = self.differences.mesh
        mean = sparse.kron(operators.mean_of_faces(mesh), np.ones((1, 3)), format="csr")
        return operators.face_gradient(mesh), mean


@cache
def _rates(equation: Equation, field: int) -> ArrayFunction:
    """The diffusivity across the gradient and along it, and r's derivative by each field."""
    u, v, slope, _ = state = State()
    kappa, reaction = (term[field] for term in equation.terms())
    along = kappa + expand_mul(kappa.diff(slope) * slope)
    by_fields = Matrix([reaction]).jacobian([u, v][: len(equation.fields)])
    return vectorize(state, [kappa, along, *by_fields])
