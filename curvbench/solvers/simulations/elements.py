"""What the solvers share that use finite elements. Their ladder mostly raises the degree."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

from curvbench.core import limits
from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.interpolation import interpolation
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes.physics import Fields
from curvbench.solvers.linalg.simd import WIDTH, Rows, from_lanes, rows_of, times, to_lanes
from curvbench.solvers.simulations.base import Projection, Simulation
from curvbench.solvers.spaces.space import Nodes, Space
from curvbench.solvers.spaces.triangles import triangle

MAX_EVALUATIONS = 20_000  # of the right-hand side in a frame
BYTES_PER_ENTRY = 400  # of a cell's matrix, with the factor


def degree_and_splits(refinements: int) -> tuple[int, int]:
    """The elements' degree, and how often each face is split in four."""
    if refinements < 2:
        return 1, refinements
    return min(refinements, 4), max(refinements - 4, 0)


class State(NamedTuple):
    samples: int
    fields: dict[str, Floats]  # (block, node, lane), or for a vector (block, node · xyz, lane)


class OnElements(Simulation):
    """With `curved`, the surface is reconstructed from the vertices. Else it is the polyhedron."""

    truth_nodes: ClassVar[int] = 11_000  # With fewer cubic ones, the truth is quartic.
    # The targets (node, lane), from the inputs of eight samples by name, which it may overwrite.
    step: Callable[..., dict[str, Floats]]

    def __init__(
        self,
        physics: Any,
        mesh: Mesh,
        dt: float,
        refinements: int,
        *,
        curved: bool = True,
        dtype: str = "f4",
        onto: Projection | None = None,
        **settings: Any,
    ) -> None:
        self.physics, self.mesh, self.dt, self.dtype = physics, mesh, dt, dtype
        self.refinements, self.is_polyhedron = refinements, not (curved or onto)
        require_room(mesh, refinements)
        self.nodes = Nodes(mesh, *degree_and_splits(refinements))
        self.points = (self._interpolation if curved else self.nodes.linear) @ mesh.vertices
        self.points = onto(self.points) if onto else self.points
        self.space = Space(self.nodes, self.points)
        self.prepare(**settings)

    @classmethod
    def candidates(cls, refinements: int) -> list[dict[str, Any]]:
        return [{"curved": True}, {"curved": False}] if refinements else [{}]

    @classmethod
    def truth_on(cls, mesh: Mesh) -> int:
        """No higher, or the check of a coarse mesh's truth would take many minutes."""
        return 3 if node_count(mesh, 3) >= cls.truth_nodes else 4

    @classmethod
    def for_truth(
        cls, physics: Any, mesh: Mesh, dt: float, refinements: int, onto: Projection | None
    ) -> Self:
        settings = cls.careful(refinements - cls.truth_on(mesh))
        return cls(physics, mesh, dt, refinements, curved=False, dtype="f8", onto=onto, **settings)

    @classmethod
    def careful(cls, finer: int) -> dict[str, Any]:
        """The settings of `prepare` for truth, at so many refinements more than usual."""
        return {}

    @abstractmethod
    def prepare(self) -> None:
        """Once for each shape."""

    def start(self, fields: Fields) -> State:
        return _in_lanes(fields, self.dtype)

    def lift(self, fields: Fields) -> State:
        samples, given = _in_lanes(fields, self.dtype)
        return State(samples, {name: self._spread(name, blocks) for name, blocks in given.items()})

    def advance(self, state: State) -> State:
        names, blocks = state.fields, zip(*state.fields.values(), strict=True)
        with np.errstate(all="ignore"):
            stepped = [self.step(**dict(zip(names, block, strict=True))) for block in blocks]
        return state._replace(fields={n: np.stack([x[n] for x in stepped]) for n in stepped[0]})

    def sample(self, state: State) -> dict[str, Floats]:
        def at_vertices(name: str, blocks: Floats) -> Floats:
            if name in self.physics.vectors:
                blocks = blocks.reshape(len(blocks), -1, 3, WIDTH)
            return from_lanes(blocks[:, self.nodes.of_vertices], state.samples)

        return {name: at_vertices(name, blocks) for name, blocks in state.fields.items()}

    def rows(self, matrix: sparse.sparray) -> Rows:
        return rows_of(matrix, self.dtype)

    @cached_property
    def stiffness(self) -> sparse.csr_array:
        return self.space.stiffness()

    @cached_property
    def inverse_mass(self) -> sparse.sparray:
        return sparse.diags_array(1 / self.space.mass)

    @cached_property
    def fastest_decay(self) -> float:
        """The largest eigenvalue of −Δ, or a little more. It limits an explicit step."""
        root = self.inverse_mass.sqrt()
        start = np.cos(np.arange(len(self.points)) ** 2.0)
        return 1.02 * float(eigsh(root @ self.stiffness @ root, 1, v0=start, tol=0.01)[0][0])

    @staticmethod
    def require_affordable(evaluations: float) -> None:
        if not evaluations <= MAX_EVALUATIONS:
            raise CurvbenchError(
                f"A stable frame would take {evaluations:,.0f} stages, past the limit of "
                f"{MAX_EVALUATIONS:,}. Tiny or thin triangles cause that, as do extreme constants. "
                "Use --remesh 2000 on a mesh, a smaller --dt, or milder --pde-arg values."
            )

    def _spread(self, name: str, blocks: Floats) -> Floats:
        return np.stack([times(self._spreading[name], block) for block in blocks])

    @cached_property
    def _interpolation(self) -> sparse.csr_array:
        linear = self.nodes.linear
        return interpolation(self.mesh, linear) if self.refinements else linear

    @cached_property
    def _spreading(self) -> dict[str, Rows]:
        widths = {name: 3 if name in self.physics.vectors else 1 for name in self.physics.inputs}
        return {
            name: self.rows(sparse.kron(self._interpolation, sparse.eye_array(width), "csr"))
            for name, width in widths.items()
        }


def _in_lanes(fields: Fields, dtype: str) -> State:
    samples = len(next(iter(fields.values())))
    return State(samples, {n: to_lanes(x.reshape(samples, -1), dtype) for n, x in fields.items()})


def node_count(mesh: Mesh, refinements: int) -> float:
    """About. Six faces share a corner, and two an edge."""
    degree, splits = degree_and_splits(refinements)
    sharing = np.array([1, 2, 6])[(triangle(degree).nodes == 0).sum(axis=1)]
    return len(mesh.faces) * 4**splits * (1 / sharing).sum()


def require_room(mesh: Mesh, refinements: int) -> None:
    degree, splits = degree_and_splits(refinements)
    entries = len(mesh.faces) * 4**splits * len(triangle(degree).nodes) ** 2
    limits.require_memory(
        f"Refined {refinements} times, a solve on {mesh.vertex_count:,} vertices",
        BYTES_PER_ENTRY * entries,
        "Use fewer refinements or vertices, as with --remesh 2000.",
    )
