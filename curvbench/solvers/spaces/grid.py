"""A shape's finite elements at one level, with all that any equation needs of them."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Indices
from curvbench.manifolds.interpolation import interpolation
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.rims import Rims
from curvbench.manifolds.topology import edge_keys
from curvbench.solvers.linalg.simd import WIDTH, Rows, compiled, load, rows_of, store, zero
from curvbench.solvers.simulations.elements import degree_and_splits, require_room
from curvbench.solvers.spaces.space import Nodes, Space, assemble
from curvbench.solvers.systems.factors import minimum_degree

# From the nodes' barycentric weights (node, vertex) to their places on the surface.
Locate = Callable[[sparse.csr_array], Floats]


class Boundary(NamedTuple):
    nodes: Indices  # (side, node on it)
    lengths: Floats  # what each counts for in an integral along its side
    rim: Indices  # the number of each side's


class Grid:
    """Without `locate`, the surface is the polyhedron, or `is_smoothed` through its vertices."""

    def __init__(
        self, mesh: Mesh, refinements: int, locate: Locate | None = None, is_smoothed: bool = False
    ) -> None:
        require_room(mesh, refinements)
        self.mesh, self.refinements = mesh, refinements
        self.nodes = Nodes(mesh, *degree_and_splits(refinements))
        weights = self.interpolation if is_smoothed else self.nodes.linear
        self.points = locate(weights) if locate else weights @ mesh.vertices
        self.space = Space(self.nodes, self.points)
        self.mass, self.cells, self.element = self.space.mass, self.nodes.cells, self.nodes.element
        self.shares = self.mass / self.mass.sum()

    @cached_property
    def interpolation(self) -> sparse.csr_array:
        """(node, vertex)."""
        return (
            interpolation(self.mesh, self.nodes.linear) if self.refinements else self.nodes.linear
        )

    @cached_property
    def laplacian(self) -> sparse.csr_array:
        return -sparse.diags_array(1 / self.mass) @ self.space.stiffness()

    @cached_property
    def laplacian_rows(self) -> Rows:
        return rows_of(self.laplacian, float)

    @cached_property
    def elimination_order(self) -> Indices:
        links = np.ones((*self.cells.shape, self.cells.shape[1]))
        return minimum_degree(assemble(self.cells, links))

    @cached_property
    def jets(self) -> Floats:
        """(point, 3, node): each function's value and two derivatives at the cell's own nodes."""
        derivatives = self.element.derivatives(self.element.nodes)
        return np.concatenate([np.eye(len(derivatives))[:, None], derivatives], axis=1)

    @cached_property
    def geometry(self) -> Floats:
        """(cell, node, quantity), as `forms.GEOMETRY` lists them."""
        first, second = np.moveaxis(self.tangents, 2, 0)
        area = np.linalg.norm(across := np.cross(first, second), axis=-1, keepdims=True)
        normal = across / area
        duals = np.cross(second, normal) / area, np.cross(normal, first) / area
        weight = self.element.weights[:, None] * area
        return np.concatenate([weight, *duals, normal, self.points[self.cells]], axis=-1)

    @cached_property
    def derivatives(self) -> list[sparse.csr_array]:
        """Along x, y and z, from the nodes to each cell's own."""
        duals = self.geometry[:, :, 1:7].reshape(*self.cells.shape, 2, 3)
        values = np.einsum("cqax,qaj->xcqj", duals, self.jets[:, 1:])
        columns = np.broadcast_to(self.cells[:, None], values.shape[1:]).ravel()
        starts = len(self.jets) * np.arange(self.cells.size + 1)
        return [sparse.csr_array((x.ravel(), columns, starts)) for x in values]

    @cached_property
    def averaging(self) -> sparse.csr_array:
        """From each cell's own nodes to the nodes."""
        nodes, weights = self.cells.ravel(), self.geometry[:, :, 0].ravel()
        shares = weights / np.bincount(nodes, weights)[nodes]
        return sparse.csr_array((shares, (nodes, np.arange(len(nodes)))))

    @cached_property
    def in_cells(self) -> tuple[Indices, int, Floats, Floats]:
        """The last arguments of the kernel of that name."""
        slopes = self.jets[:, 1:].mT.ravel()
        return self.cells.astype("i4").ravel(), len(self.jets), slopes, self.geometry.ravel()

    @cached_property
    def boundary(self) -> Boundary:
        own = self.element.nodes
        sides = []
        for opposite in range(3):
            on = np.flatnonzero(own[:, opposite] == 0)
            sides.append(on[own[on, opposite - 1].argsort()])
        nodes, local = self.cells[:, sides].astype(np.int64), np.array(sides)
        keys = edge_keys(nodes[..., 0], nodes[..., -1])
        _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
        cell, side = np.nonzero(counts[which].reshape(keys.shape) == 1)
        steps = (own[local[:, -1]] - own[local[:, 0]])[:, 1:]
        along = steps[side, None, None] @ self.tangents[cell[:, None], local[side]]
        places, powers = own[local[0], 2], np.arange(local.shape[1])
        weights = np.linalg.solve(places ** powers[:, None], 1 / (1 + powers))
        rim = (self.nodes.linear @ self.rims.of_vertices).round().astype(int)[nodes[cell, side, 0]]
        return Boundary(nodes[cell, side], weights * np.linalg.norm(along[:, :, 0], axis=-1), rim)

    @cached_property
    def rims(self) -> Rims:
        return Rims(self.mesh)

    @cached_property
    def rim(self) -> Indices:
        """The number of each node's, or 0."""
        numbers = np.zeros(len(self.mass), int)
        numbers[self.boundary.nodes] = self.boundary.rim[:, None]
        return numbers

    def norms(self, values: Floats) -> Floats:
        """From (row, node, lane) to the root mean squares (row, lane)."""
        return _distances(self.shares, values, np.zeros((len(values), WIDTH)))

    def variations(self, values: Floats) -> Floats:
        return _distances(self.shares, values, self.shares @ values)

    @cached_property
    def tangents(self) -> Floats:
        """(cell, node, 2, xyz)."""
        return self.jets[:, 1:] @ self.points[self.cells][:, None]


@compiled
def _distances(shares: Floats, values: Floats, centres: Floats) -> Floats:
    squares = np.empty_like(centres)
    for row in range(len(values)):
        own, centre, total = values[row], load(centres, row), zero(centres)
        for i in range(len(shares)):
            gap = load(own, i) - centre
            total += load(shares, i) * gap * gap
        store(squares, row, total)
    return np.sqrt(squares)
