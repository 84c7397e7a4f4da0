"""Explicit steps of diffusion by linear elements, with constants that make up for a coarse mesh."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from curvbench.core import limits
from curvbench.core.arrays import Floats, Indices
from curvbench.manifolds.interpolation import interpolation
from curvbench.manifolds.mesh import Mesh
from curvbench.solvers.linalg.simd import compiled, load, rows_of, store, zero
from curvbench.solvers.spaces.space import numbered

Constants = Mapping[str, float]
# A matrix's rows, columns and values: `STENCIL` entries of each row in turn, and then the rest.
Stencils = tuple[Indices, Indices, Floats]

# With zero for each, the step is forward Euler's.
CONSTANTS = ("conduction", "conduction_by_size", "conduction_by_length", "vertex_mass")
STENCIL = 7  # A node and six neighbours. Rows of one length take a third less time.
EQUILATERAL = 12**-0.5  # half the cotangent of 60°
LARGEST = 3  # A cell counts as at most this many typical ones.
UNCAPPED = 0.99  # the share of the nodes that set the step
BYTES_PER_CELL = 2000
FOLLOWING, PRECEDING = [1, 2, 0], [2, 0, 1]


class Diffusion:
    """On a mesh whose edges are each cut into so many parts. `area` is that of a typical face.

    A front lags in a large cell, and most of all along its length, so a cell may conduct by its
    size and shape.
    """

    def __init__(self, mesh: Mesh, parts: int, area: float) -> None:
        limits.require_memory(
            f"Refined {parts - 1} times, a solve on {mesh.vertex_count:,} vertices",
            BYTES_PER_CELL * len(mesh.faces) * parts**2,
            "Use fewer refinements or vertices, as with --remesh 2000.",
        )
        points, triangles = _lattice(parts)
        (cells, linear), area = numbered(mesh, points), area / parts**2
        self.lift = rows_of(interpolation(mesh, linear) if parts > 1 else linear, "f4")
        self.of_vertices = linear.argmax(axis=0)
        self._cells = cells[:, triangles].reshape(-1, 3).T.copy()
        corners = (linear @ mesh.vertices)[self._cells]
        sides = corners[PRECEDING] - corners[FOLLOWING]  # (opposite corner, cell, xyz)
        areas = np.linalg.norm(np.cross(sides[0], sides[1]), axis=1) / 2
        self._mass = self._onto_nodes(areas / 3)
        self.sizes = (self._mass / (2 * area)).clip(max=LARGEST)  # of the nodes
        cotangents = -(sides[FOLLOWING] * sides[PRECEDING]).sum(axis=2) / (4 * areas)
        size = (areas / area).clip(max=LARGEST)
        # (term, side, cell): each side's conductance, and what the constants may add to it.
        self._terms = np.array(
            [cotangents, cotangents * (size - 1), (EQUILATERAL - cotangents) * size], "f4"
        )
        self._assemble()

    @property
    def longest_step(self) -> float:
        """That is stable at nearly every node, for a diffusivity of one."""
        return float(np.quantile(self._mass / self._least_mass(self._terms[0]), 1 - UNCAPPED))

    def step(self, time: float, c: Constants) -> Stencils:
        """1 − time·M⁻¹K. A node that is too stiff for it is given more mass."""
        shares = np.array([1, c["conduction_by_size"], c["conduction_by_length"]], "f4")
        mass = self._mass / (time * np.exp(c["conduction"]))
        mass[self.of_vertices] *= np.exp(c["vertex_mass"])
        mass = np.maximum(mass, self._least_mass(np.tensordot(shares, self._terms, 1)))
        values = shares @ self._stiffnesses / -mass.astype("f4")[self._rows]
        values[self._diagonal] += 1
        return self._rows, self._columns, values

    def _least_mass(self, conductances: Floats) -> Floats:
        """With it, a step of length one is stable: K is at most the sum of its cells' bounds."""
        a, b, c = conductances
        largest_eigenvalues = a + b + c + np.sqrt(((a - b) ** 2 + (b - c) ** 2 + (c - a) ** 2) / 2)
        return self._onto_nodes(largest_eigenvalues / 2)

    def _assemble(self) -> None:
        """Each term's matrix, on one pattern."""
        i, j = self._cells[FOLLOWING].ravel(), self._cells[PRECEDING].ravel()
        rows, columns, nodes = np.r_[i, j, i, j], np.r_[j, i, i, j], np.arange(len(self._mass))
        pattern = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
        row, column = pattern.tocoo().coords
        rank = np.arange(pattern.nnz) - pattern.indptr[row]
        is_rest = rank >= STENCIL
        rest = STENCIL * len(nodes) + is_rest.cumsum() - 1
        pattern.data = np.where(is_rest, rest, STENCIL * row + rank)
        self._rows = np.r_[nodes.repeat(STENCIL), row[is_rest]].astype("i4")
        self._columns = self._rows.copy()
        self._columns[pattern.data] = column
        self._diagonal, places = pattern[nodes, nodes], pattern[rows, columns]
        entries = (np.outer([-1, -1, 1, 1], term).ravel() for term in self._terms)
        self._stiffnesses = np.array(
            [np.bincount(places, x, len(self._rows)) for x in entries], "f4"
        )

    def _onto_nodes(self, values: Floats) -> Floats:
        return np.bincount(self._cells.ravel(), np.tile(values, 3)).astype(float)


def _lattice(parts: int) -> tuple[Floats, Indices]:
    """Evenly spaced barycentric points, and the triangles between them."""
    i, j = np.tril_indices(parts + 1)  # the row from one corner, and the place in it
    here, below = np.arange(len(i)), np.arange(len(i)) + i + 1
    upright = np.c_[here, below, below + 1][i < parts]
    inverted = np.c_[here, below + 1, here + 1][(i < parts) & (j < i)]
    return np.c_[parts - i, i - j, j] / parts, np.r_[upright, inverted]


@compiled
def multiply(matrix: Stencils, x: Floats, product: Floats) -> None:
    """Both are (node, lane)."""
    rows, columns, values = matrix
    for i in range(len(x)):
        total = zero(x)
        for j in range(STENCIL):
            total += load(values, STENCIL * i + j) * load(x, load(columns, STENCIL * i + j))
        store(product, i, total)
    for k in range(STENCIL * len(x), len(values)):
        i = load(rows, k)
        store(product, i, load(product, i) + load(values, k) * load(x, load(columns, k)))
