"""Linear elements for the one-step equations: M ∂ₜᵏu = −L(u)u + M(r(u) + f).

They are the `fem` baseline, and share no code with the compiled solver, so each checks the other.
"""

from functools import cache, cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy import sparse
from sympy import Expr, Symbol

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError, lookup
from curvbench.manifolds import operators
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes.base import Equation, State
from curvbench.solvers.spaces.space import assemble
from curvbench.symbolic.numeric import ArrayFunction, vectorize

if TYPE_CHECKING:
    from curvbench.solvers.spaces.grid import Grid

# What an implicit step takes for the Jacobian: diffusion with its coefficients frozen; its
# derivative; or the derivative of the reaction too.
Linearisation = Literal["lagged", "diffusion", "newton"]

CONSISTENT_SHARE = {"lumped": 0.0, "averaged": 0.5, "consistent": 1.0}


def mass_excess(grid: "Grid", mass: str) -> sparse.csr_array | None:
    """A mass matrix less the lumped one, with the entries of a linear grid's stiffness."""
    if not (share := lookup("mass matrix", mass, CONSISTENT_SHARE)):
        return None
    areas = Mesh(grid.points, grid.cells).face_areas
    return assemble(grid.cells, share * areas[:, None, None] * (1 - 3 * np.eye(3)) / 12)


class FiniteElements:
    """In NumPy, for any number of samples: states are (field, vertex, sample)."""

    def __init__(self, mesh: Mesh, equation: Equation, mass: str = "lumped") -> None:
        self.mesh, self.equation, self.order = mesh, equation, equation.order
        self._mass = operators.lumped_mass(mesh)
        if share := lookup("mass matrix", mass, CONSISTENT_SHARE):
            self._mass = (1 - share) * self._mass + share * operators.consistent_mass(mesh)
        self.mass = sparse.block_diag([self._mass] * len(equation.fields), format="csr")
        self._kappa, self._reaction = equation.terms()
        state = State()
        self._fields = (state.u, state.v)[: len(equation.fields)]
        self.has_constant_conductivity = all(kappa.is_number for kappa in self._kappa)
        self.has_linear_diffusion = not any(k.has(state.slope, *self._fields) for k in self._kappa)
        self.has_explicit = any(reaction != 0 for reaction in self._reaction)

    def has_constant_jacobian(self, kind: Linearisation) -> bool:
        return self.has_constant_conductivity and not (kind == "newton" and self.has_explicit)

    def residual(self, u: Floats, f: Floats | float, a: Floats | None) -> Floats:
        """The right-hand side, which vanishes in a steady state."""
        sources = (self.explicit(u, a) + f).reshape(-1, u.shape[-1])
        return self.implicit(u, a) + (self.mass @ sources).reshape(u.shape)

    def implicit(self, u: Floats, a: Floats | None) -> Floats:
        """−L(u)u, the weak form of div(κ∇u) with no flux through the boundary."""
        if self.has_constant_conductivity:
            pairs = zip(self._kappa, u, strict=True)
            return np.stack([-float(kappa) * (self._stiffness @ field) for kappa, field in pairs])
        forces = []
        for field, kappa in enumerate(self._kappa):
            gradient, state = self._on_faces(u, a, field)
            weights = self.mesh.face_areas[:, None] * conductivity(kappa, state)
            flux = weights[:, None] * gradient
            forces.append(-(self._gradient.T @ flux.reshape(-1, u.shape[-1])))
        return np.stack(forces)

    def explicit(self, u: Floats, a: Floats | None) -> Floats:
        """r(u) at the vertices."""
        return np.stack(
            [_evaluate(r, self._on_vertices(u, a, field)) for field, r in enumerate(self._reaction)]
        )

    def jacobian(self, u: Floats, a: Floats | None, kind: Linearisation) -> sparse.csr_array:
        """The derivative of L(u)u − Mr(u) at one sample, on unknowns ordered (field, vertex)."""
        blocks = [self._diffusion_row(u, a, field, kind) for field in range(len(u))]
        if kind == "newton" and self.has_explicit:
            for field, row in enumerate(blocks):
                for column, rate in enumerate(self._reaction_row(u, a, field)):
                    row[column] = row[column] - self._mass @ rate
        return sparse.block_array(blocks, format="csr")

    def _reaction_row(self, u: Floats, a: Floats | None, field: int) -> list[sparse.csr_array]:
        reaction, state = self._reaction[field], self._on_vertices(u, a, field)
        row = [sparse.diags_array(_evaluate(reaction, state, by=w)[:, 0]) for w in self._fields]
        if reaction.has(State().slope):
            rate = growth(reaction, state)
            along = sparse.diags_array(rate.repeat(3) * (self._vertex_gradient @ u[field])[:, 0])
            over_xyz = sparse.kron(sparse.eye_array(len(rate)), np.ones((1, 3)))
            row[field] = row[field] + over_xyz @ along @ self._vertex_gradient
        return row

    def _diffusion_row(
        self, u: Floats, a: Floats | None, field: int, kind: Linearisation
    ) -> list[sparse.csr_array]:
        kappa = self._kappa[field]
        row = [sparse.csr_array(self._mass.shape) for _ in self._fields]
        if kappa.is_number:
            row[field] = float(kappa) * self._stiffness
            return row
        gradient, state = self._on_faces(u, a, field)
        along = self._hats @ gradient  # (face, corner, 1): ∇φᵢ·∇u
        local = conductivity(kappa, state)[:, None] * self._hat_products
        if kind != "lagged":
            local = local + growth(kappa, state)[:, None] * along * along.mT
            for column, symbol in enumerate(self._fields):
                if kappa.has(symbol):
                    rate = _evaluate(kappa, state, by=symbol)[:, None]
                    row[column] = self._assemble(np.broadcast_to(rate * along / 3, local.shape))
        row[field] = row[field] + self._assemble(local)
        return row

    def _on_faces(self, u: Floats, a: Floats | None, field: int) -> tuple[Floats, tuple]:
        """One field's gradient (face, xyz, sample), and the state at the faces' centres."""
        gradient = (self._gradient @ u[field]).reshape(-1, 3, u.shape[-1])
        slope = np.sqrt(np.einsum("fxs,fxs->fs", gradient, gradient))
        centres = [self._mean @ values for values in u]
        return gradient, _state(centres, slope, None if a is None else self._mean @ a)

    def _on_vertices(self, u: Floats, a: Floats | None, field: int) -> tuple:
        """The state that one field's reaction sees."""
        if not self._reaction[field].has(State().slope):
            return _state(u, 0, a)
        gradient = (self._vertex_gradient @ u[field]).reshape(-1, 3, u.shape[-1])
        return _state(u, np.linalg.norm(gradient, axis=1), a)

    def _assemble(self, local: Floats) -> sparse.csr_array:
        """Sum integrands (face, corner, corner) over the faces."""
        values = (self.mesh.face_areas[:, None, None] * local).ravel()
        rows, columns = self.mesh.faces.repeat(3).ravel(), np.tile(self.mesh.faces, 3).ravel()
        return sparse.csr_array((values, (rows, columns)), shape=self._mass.shape)

    @cached_property
    def _stiffness(self) -> sparse.csr_array:
        return operators.stiffness(self.mesh)

    @cached_property
    def _gradient(self) -> sparse.csr_array:
        return operators.face_gradient(self.mesh)

    @cached_property
    def _vertex_gradient(self) -> sparse.csr_array:
        with np.errstate(divide="ignore"):  # Part of a mesh has vertices without faces.
            return operators.vertex_gradient(self.mesh)

    @cached_property
    def _mean(self) -> sparse.csr_array:
        return (self.mesh.incidence.T / 3).tocsr()

    @cached_property
    def _hats(self) -> Floats:
        return operators.hat_gradients(self.mesh)

    @cached_property
    def _hat_products(self) -> Floats:
        return self._hats @ self._hats.mT


def _state(fields: Floats | list[Floats], slope: Floats | float, a: Floats | None) -> tuple:
    return fields[0], fields[-1], slope, 1.0 if a is None else a


@cache
def _compiled(expression: Expr, by: Symbol | None) -> ArrayFunction:
    return vectorize(State(), [expression if by is None else expression.diff(by)])


def _evaluate(expression: Expr, state: tuple, by: Symbol | None = None) -> Floats:
    """The expression, or its derivative `by` a symbol."""
    return _compiled(expression, by)(*state)[0]


def conductivity(kappa: Expr, state: tuple) -> Floats:
    return require_diffusive(_evaluate(kappa, state))


def growth(term: Expr, state: tuple) -> Floats:
    """The term's derivative by ∇u is this times ∇u."""
    with np.errstate(all="ignore"):
        return np.where(state[2] > 0, _evaluate(term, state, by=State().slope) / state[2], 0)


def require_diffusive(kappa: Floats) -> Floats:
    if (kappa < 0).any():
        raise CurvbenchError(
            f"The conductivity falls to {np.nanmin(kappa):.3g}, and a negative one makes "
            "the equation ill-posed. Choose a --conductivity that is never negative."
        )
    return kappa
