"""M ∂u/∂t = −L(u)u − Hu + M(r + f) + b, where H and b are the integrals along the rims."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse
from sympy import Expr

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.pdes.base import COEFFICIENT, State
from curvbench.pdes.language.formula import Numbers
from curvbench.pdes.posed.conditions import Convection, Fixed, Flux, place
from curvbench.pdes.posed.problem import PosedProblem
from curvbench.solvers.posed.factors import LANES, Factors
from curvbench.solvers.posed.refinement import Refinement
from curvbench.solvers.spaces.linear import FiniteElements
from curvbench.solvers.system import Linearisation
from curvbench.symbolic.numeric import ArrayFunction, vectorize

KEPT_NODES = 1_000_000  # over the factorisations that one system keeps
MAX_OWN_NODES = 2**17  # with a factor in each lane


class PosedSystem:
    """All that does not depend on time, for some samples with the same regions.

    States are (1, node, sample), and the coefficient `a` is (node, sample).
    """

    def __init__(
        self, problem: PosedProblem, grid: Refinement, numbers: Numbers, a: Floats | None, mass: str
    ) -> None:
        self.problem, self.grid, self.a, self.is_linear = problem, grid, a, problem.is_linear
        # For all samples, or for each.
        first, *others = problem.equations(numbers)
        self.elements = [elements := FiniteElements(grid.fine, first, mass)]
        self.elements += [elements.with_equation(equation) for equation in others]
        self.mass, self.points = elements.mass, grid.fine.vertices
        self.fixed = np.zeros(len(self.points), bool)
        self.transfer: Floats = np.zeros((len(self.points), 1))  # H, which is lumped
        self.held: list[tuple[Fixed, Indices]] = []
        self.open: list[tuple[Flux, Indices, Floats]] = []  # with each node's share of the length
        for condition, patch in place(problem.conditions, grid.coarse, numbers).items():
            within = grid.nodes_in(patch)
            if isinstance(condition, Fixed):
                self.fixed |= within
                self.held.append((condition, np.flatnonzero(within)))
            elif isinstance(condition, Flux):
                self.open.append((condition, *grid.along_rims(within)))
        for condition, nodes, shares in self.open:
            if isinstance(condition, Convection):
                h = condition.transfer(self.points[nodes], numbers)
                self.transfer = self.transfer + np.zeros(h.shape[1])
                self.transfer[nodes] += shares * h
        self._factors: dict[tuple[float, int], Factors] = {}

    def force(self, u: Floats) -> Floats:
        """The right-hand side, without f and b."""
        forces = [one.residual(x, 0.0, a) for one, x, a in self._parts(u, len(self.elements))]
        return np.concatenate(forces, axis=-1) - self.transfer * u

    def weigh(self, u: Floats) -> Floats:
        return (self.mass @ u[0])[None]

    def growth(self, u: Floats) -> Floats:
        """∂r/∂u."""
        parts = self._parts(u, len(self.elements))
        rates = [
            _growth_of(one.equation.terms()[1][0])(x, 1 if a is None else a) for one, x, a in parts
        ]
        return np.concatenate([rate for (rate,) in rates], axis=-1)

    def jacobians(self, u: Floats, kind: Linearisation = "newton") -> list[sparse.csr_array]:
        """Of minus the force, at each sample."""
        parts, transfers = self._parts(u, u.shape[-1]), np.broadcast_to(self.transfer, u[0].shape).T
        return [
            one.jacobian(x, a, kind) + sparse.diags_array(transfer)
            for (one, x, a), transfer in zip(parts, transfers, strict=True)
        ]

    def factors(
        self, u: Floats, weight: float, inertia: float = 1.0, *, anew: bool = False
    ) -> Factors:
        """Of inertia·M + weight·J. The latest are kept, since steps take only a few sizes."""
        key = weight, min(u.shape[-1], LANES)
        if (known := self._factors.pop(key, None)) is None or anew:
            jacobians = self._constant_jacobians if self.is_linear else self.jacobians(u)
            matrices = [inertia * self.mass + weight * jacobian for jacobian in jacobians]
            known = Factors(matrices, self.grid.fine, self.fixed, u.shape[-1])
        self._factors[key] = known
        if len(self._factors) > max(KEPT_NODES // (len(self.points) * len(self.elements)), 3):
            del self._factors[next(iter(self._factors))]
        return known

    def forget(self) -> None:
        """After Newton's method has failed, its factors may be of wild states."""
        self._factors.clear()

    @cached_property
    def at_rest(self) -> Floats | float:
        """The force at u = 0, in a linear system."""
        return self.force(self._zeros)[0] if self.is_linear else 0.0

    @cached_property
    def _constant_jacobians(self) -> list[sparse.csr_array]:
        return self.jacobians(self._zeros)

    @property
    def _zeros(self) -> Floats:
        """With a column for each sample that has a matrix of its own."""
        count = max(len(self.elements), self.transfer.shape[1])
        return np.zeros((1, len(self.points), count if self.a is None else self.a.shape[1]))

    def _parts(
        self, u: Floats, count: int
    ) -> Iterator[tuple[FiniteElements, Floats, Floats | None]]:
        """The samples all together, or one by one."""
        for i, some in enumerate(np.s_[i : i + 1] if count > 1 else np.s_[:] for i in range(count)):
            one = self.elements[i % len(self.elements)]
            yield one, u[..., some], None if self.a is None else self.a[:, some]


class Systems:
    """Those of one problem on one mesh."""

    def __init__(self, problem: PosedProblem, grid: Refinement, mass: str = "lumped") -> None:
        self.problem, self.grid, self.mass = problem, grid, mass
        has_own = problem.operator_numbers or COEFFICIENT in problem.fields
        self._is_shared = problem.is_linear and not has_own
        self._shared: PosedSystem | None = None

    def groups(self, samples: int) -> Sequence[slice]:
        """Which of them are solved together."""
        problem, is_large = self.problem, self.grid.fine.vertex_count > MAX_OWN_NODES
        is_alone = is_large or problem.is_steady or problem.has_moving_regions
        size = samples if self._is_shared else 1 if is_alone else LANES
        return [slice(first, first + size) for first in range(0, samples, size)]

    def __call__(self, numbers: Numbers, a: Floats | None) -> PosedSystem:
        if a is not None and a.min() <= 0:
            raise CurvbenchError(
                f"The coefficient must be positive, but it falls to {a.min():.3g} on the surface. "
                "Add a constant to --coefficient."
            )
        system = self._shared or PosedSystem(self.problem, self.grid, numbers, a, self.mass)
        self._shared = system if self._is_shared else None
        return system


@lru_cache(4 * LANES)
def _growth_of(reaction: Expr) -> ArrayFunction:
    u, _, _, a = State()
    return vectorize([u, a], [reaction.diff(u)])
