"""Integrals over the cells: at the centre of a linear one, and else at its own nodes.

That loses no order (Geevers, Mulder and van der Vegt, 2019). Arrays over the cells are
(part, point, cell, lane). A jet's three parts are a value, and its derivatives by the cell's two
coordinates.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.solvers.linalg.simd import WIDTH, compiled, load, store, zero
from curvbench.solvers.spaces.space import Space

CENTRE = np.full((1, 3), 1 / 3), np.array([1 / 2])


class Quadrature:
    def __init__(self, space: Space, dtype: str) -> None:
        self.space, element = space, space.element
        points, self.weights = CENTRE if element.degree == 1 else (element.nodes, element.weights)
        self.points, self.values = points, element.values(points)
        self._jets = np.r_[[self.values], element.derivatives(points).swapaxes(0, 1)]
        self.jets = self._jets.astype(dtype, "C")  # (part, point, node)
        self.corners = space.cells.astype("i4", "C")
        self.shape = len(points), len(space.cells), WIDTH

    @cached_property
    def geometry(self) -> Floats:
        """(quantity, point, cell), as `forms.GEOMETRY` lists them."""
        where, first, second = self._jets[:, None] @ self.space.points.T[:, self.corners.T]
        across = np.cross(first, second, axis=0)
        normal = across / (area := np.linalg.norm(across, axis=0))
        duals = np.cross(second, normal, axis=0) / area, np.cross(normal, first, axis=0) / area
        weight = self.weights[:, None] * area
        spacing = np.broadcast_to(np.sqrt(weight.sum(axis=0) / self.corners.shape[1]), area.shape)
        return np.concatenate([[weight], *duals, normal, where, [spacing]], dtype=self.jets.dtype)

    def projected(self, values: Floats) -> Floats:
        """From (point, cell, lane) to the mean round each node."""
        weights, sums = self.geometry[0, ..., None], np.zeros((2, len(self.space.points), WIDTH))
        for terms, out in zip((weights * values, weights * np.ones(WIDTH)), sums, strict=True):
            _scatter(self.values.ravel(), self.corners, terms.astype(float, "C"), out)
        return sums[0] / sums[1]

    def sample(self, field: Floats, parts: slice, out: Floats) -> None:
        """These parts of the jets of a field (node, lane)."""
        _gather(self.jets[parts].ravel(), self.corners, field, out)

    def integrate(self, terms: Floats, parts: slice, out: Floats) -> None:
        """Adds Σ terms · the jets of φ to out (node, lane). The terms hold the weights."""
        _scatter(self.jets[parts].ravel(), self.corners, terms, out)

    def assemble(
        self, terms: Floats, pairs: Sequence[tuple[int, int]], entries: Indices, out: Floats
    ) -> None:
        """Takes Σ term · part a of φᵢ · part b of φⱼ from these `entries`, for the pairs (a, b)."""
        left, right = self.jets[np.transpose(pairs)]
        _scatter((-left[..., None] * right[:, :, None]).ravel(), entries, terms, out)


@compiled
def _gather(matrix: Floats, corners: Indices, field: Floats, out: Floats) -> None:
    """out[k, cell] = Σⱼ matrix[k, j] field[corners[cell, j]]. Two sums run at once."""
    cells, size = corners.shape
    rows = len(matrix) // size
    for cell in range(cells):
        for k in range(0, rows, 2):
            other, a, b = min(k + 1, rows - 1), zero(out), zero(out)
            for j in range(size):
                value = load(field, corners[cell, j])
                a += load(matrix, k * size + j) * value
                b += load(matrix, other * size + j) * value
            store(out, k * cells + cell, a)
            store(out, other * cells + cell, b)


@compiled
def _scatter(matrix: Floats, places: Indices, terms: Floats, out: Floats) -> None:
    """out[places[cell, j]] += Σₖ matrix[k, j] terms[k, cell]. Four sums run at once."""
    cells, size = places.shape
    for cell in range(cells):
        for j in range(0, size, 4):
            q, r, s = min(j + 1, size - 1), min(j + 2, size - 1), min(j + 3, size - 1)
            a = b = c = d = zero(out)
            for k in range(len(matrix) // size):
                term, row = load(terms, k * cells + cell), k * size
                a, b = a + load(matrix, row + j) * term, b + load(matrix, row + q) * term
                c, d = c + load(matrix, row + r) * term, d + load(matrix, row + s) * term
            # All are read before any is written, so a place that is met twice counts once.
            j, q, r, s = places[cell, j], places[cell, q], places[cell, r], places[cell, s]
            a, b, c, d = a + load(out, j), b + load(out, q), c + load(out, r), d + load(out, s)
            store(out, j, a)
            store(out, q, b)
            store(out, r, c)
            store(out, s, d)
