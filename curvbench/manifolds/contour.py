"""A first mesh of a level set, by marching tetrahedra. It is a manifold, but full of slivers."""

from collections.abc import Callable
from itertools import permutations

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.manifolds.mesh import Mesh

# By the number of a tetrahedron's corners that are inside, which come first: the triangles that
# part them from the others, as the three edges that each one cuts.
CUTS = {
    1: [[(0, 1), (0, 2), (0, 3)]],
    2: [[(0, 2), (0, 3), (1, 3)], [(0, 2), (1, 3), (1, 2)]],
    3: [[(0, 3), (1, 3), (2, 3)]],
}
MARGIN = 0.05  # of an edge, at each end, so that no triangle vanishes


def contour(level: Callable[[Floats], Floats], low: Floats, high: Floats, spacing: float) -> Mesh:
    """The boundary of {level < 0}, wound outwards. It is closed if the box holds all of it."""
    shape = np.ceil((high - low) / spacing).astype(int) + 1
    points = low + spacing * np.indices(shape).reshape(3, -1).T
    values, index = level(points), np.arange(len(points)).reshape(shape)
    # Kuhn's six tetrahedra in a cube are the paths along its edges from one corner to the opposite.
    strides = shape[1] * shape[2], shape[2], 1
    paths = np.cumsum([(0, *steps) for steps in permutations(strides)], axis=1)
    corners = (index[:-1, :-1, :-1].reshape(-1, 1, 1) + paths).reshape(-1, 4)
    corners = corners[np.ptp(np.where(values < 0, 1, 0)[corners], axis=1) > 0]
    corners = np.take_along_axis(corners, (values[corners] >= 0).argsort(kind="stable"), axis=1)
    inside = (values[corners] < 0).sum(axis=1)
    cut = np.concatenate([corners[inside == k][:, x].reshape(-1, 3, 2) for k, x in CUTS.items()])

    edges, faces = np.unique(cut.reshape(-1, 2), axis=0, return_inverse=True)
    (a, b), (at_a, at_b) = points[edges.T], values[edges.T]
    vertices = a + (at_a / (at_a - at_b)).clip(MARGIN, 1 - MARGIN)[:, None] * (b - a)
    faces = faces.reshape(-1, 3)
    outwards = np.linalg.det(vertices[faces] - a[faces[:, :1]]) > 0
    return Mesh(vertices, np.where(outwards[:, None], faces, faces[:, ::-1]))
