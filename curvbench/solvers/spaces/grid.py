"""A shape's finite elements at one refinement level, with all that any equation needs of them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

from curvbench.core import limits
from curvbench.core.arrays import Floats, Indices
from curvbench.manifolds.interpolation import interpolation
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.rims import Rims
from curvbench.manifolds.topology import edge_keys
from curvbench.solvers.linalg.cells import multiply_cells
from curvbench.solvers.linalg.simd import WIDTH, compiled, load, multiply, rows_of, store, zero
from curvbench.solvers.linalg.superlu import minimum_degree
from curvbench.solvers.spaces.levels import degree_and_splits
from curvbench.solvers.spaces.quadrature import Quadrature
from curvbench.solvers.spaces.space import Nodes, Space
from curvbench.solvers.spaces.triangles import triangle

BYTES_PER_ENTRY = 400  # of a cell's matrix, with the factor


class Boundary(NamedTuple):
    nodes: Indices  # (side, node on it)
    lengths: Floats  # what each counts for in an integral along its side
    rim: Indices  # the number of each side's


class Grid:
    """The surface is the polyhedron, or `curved` through its vertices, or where `locate` says.

    With `is_linear`, each refinement splits the faces, and none raises the degree.
    """

    def __init__(
        self,
        mesh: Mesh,
        refinements: int,
        locate: Callable[[sparse.csr_array], Floats] | None = None,
        *,
        curved: bool = False,
        is_linear: bool = False,
        dtype: str = "f8",
    ) -> None:
        degree, splits = (1, refinements) if is_linear else degree_and_splits(refinements)
        limits.require_memory(
            f"Refined {refinements} times, a solve on {mesh.vertex_count:,} vertices",
            BYTES_PER_ENTRY * len(mesh.faces) * 4**splits * len(triangle(degree).nodes) ** 2,
            "Use fewer refinements or vertices, as with --remesh 2000.",
        )
        self.mesh, self.refinements, self.dtype = mesh, refinements, dtype
        self.nodes = Nodes(mesh, degree, splits)
        weights = self.interpolation if curved else self.nodes.linear
        self.points = locate(weights) if locate else weights @ mesh.vertices
        self.space = Space(self.nodes, self.points)
        self.mass, self.cells, self.element = self.space.mass, self.nodes.cells, self.nodes.element
        self.shares = self.mass / self.mass.sum()

    @cached_property
    def interpolation(self) -> sparse.csr_array:
        """(node, vertex)."""
        linear = self.nodes.linear
        return interpolation(self.mesh, linear) if self.refinements else linear

    @cached_property
    def at_nodes(self) -> Floats:
        """x, y, z and one over the mass, flat."""
        return np.r_[self.points.T.ravel(), 1 / self.mass].astype(self.dtype)

    @cached_property
    def mass_in_lanes(self) -> Floats:
        """NumPy is slow to broadcast along so short an axis."""
        return self.mass.astype(self.dtype)[:, None].repeat(WIDTH, axis=1)

    @cached_property
    def quadrature(self) -> Quadrature:
        return Quadrature(self.space, self.dtype)

    @cached_property
    def stiffness(self) -> sparse.csr_array:
        """With an entry for every two nodes of a cell, be it zero."""
        return self.space.stiffness()

    @cached_property
    def entries(self) -> Indices:
        """(cell, pair): where each pair of a cell's nodes is in `stiffness`."""
        matrix, cells = self.stiffness, self.cells
        numbered = sparse.csr_array((np.arange(matrix.nnz), matrix.indices, matrix.indptr))
        rows, columns = np.broadcast_arrays(cells[:, :, None], cells[:, None])
        return numbered[rows.ravel(), columns.ravel()].astype("i4").reshape(len(cells), -1)

    @cached_property
    def laplacian(self) -> Callable[[Floats, Floats], None]:
        """Writes that of its first argument (node, lane) into its second."""
        if self.element.degree == 1:  # Its blocks are too small to pay.
            matrix = -sparse.diags_array(1 / self.mass) @ self.stiffness
            return partial(multiply, *rows_of(matrix, self.dtype))
        blocks = self.space.cell_stiffness() / -self.mass[self.cells][..., None]
        entries = blocks.mT.astype(self.dtype, order="C").ravel()
        return partial(multiply_cells, self.cells.astype("i4"), entries)

    @cached_property
    def fastest_decay(self) -> float:
        """The largest eigenvalue of −Δ, or a little more. It limits an explicit step."""
        root, start = sparse.diags_array(self.mass**-0.5), np.cos(np.arange(len(self.mass)) ** 2.0)
        return 1.02 * float(eigsh(root @ self.stiffness @ root, 1, v0=start, tol=0.01)[0][0])

    @cached_property
    def elimination_order(self) -> Indices:
        return minimum_degree(self.stiffness)

    @cached_property
    def boundary(self) -> Boundary:
        own = self.element.nodes
        on_sides = (np.flatnonzero(own[:, opposite] == 0) for opposite in range(3))
        local = np.array([on[own[on, k - 1].argsort()] for k, on in enumerate(on_sides)])
        nodes = self.cells[:, local].astype(np.int64)
        keys = edge_keys(nodes[..., 0], nodes[..., -1])
        _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
        nodes = nodes[counts[which].reshape(keys.shape) == 1]
        # A side is the polynomial through its nodes.
        places, powers = own[local[0], 2, None], np.arange(local.shape[1])
        fit = np.linalg.inv(places**powers)
        along = powers * places ** (powers - 1).clip(0) @ fit @ self.points[nodes]
        rim = (self.nodes.linear @ self.rims.of_vertices).round().astype(int)[nodes[:, 0]]
        return Boundary(nodes, 1 / (1 + powers) @ fit * np.linalg.norm(along, axis=-1), rim)

    @cached_property
    def rims(self) -> Rims:
        return Rims(self.mesh)

    @cached_property
    def rim(self) -> Indices:
        """The number of each node's, or 0."""
        numbers = np.zeros(len(self.mass), int)
        if self.mesh.on_boundary.any():
            numbers[self.boundary.nodes] = self.boundary.rim[:, None]
        return numbers

    def norms(self, values: Floats) -> Floats:
        """From (row, node, lane) to the root mean squares (row, lane)."""
        return _distances(self.shares, values, np.zeros((len(values), WIDTH), values.dtype))

    def means(self, values: Floats) -> Floats:
        return self.shares.astype(values.dtype) @ values

    def variations(self, values: Floats) -> Floats:
        return _distances(self.shares, values, self.means(values))


@compiled
def _distances(shares: Floats, values: Floats, centres: Floats) -> Floats:
    squares = np.empty_like(centres)
    for row in range(len(values)):
        own, centre, total = values[row], load(centres, row), zero(centres)
        for i in range(len(shares)):
            gap = load(own, i) - centre
            total += load(shares, i) * gap * gap
        store(squares, row, total)
    return np.sqrt(squares).astype(np.float64)
