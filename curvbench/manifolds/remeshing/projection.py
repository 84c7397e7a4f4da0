"""The nearest point on the original surface, or on its creases."""

import numpy as np
from scipy.spatial import KDTree

from curvbench.core.arrays import Floats, Indices
from curvbench.manifolds.remeshing.working_mesh import area_vectors, dot, squared_sides
from curvbench.manifolds.topology import positions_within

SPACING = 0.37  # Between samples, in edge lengths.
CANDIDATES = 10
BLOCK = 10_000


class Projector:
    """Searches the triangles that own the nearest samples. A segment is a triangle (a, b, b)."""

    def __init__(self, triangles: Floats) -> None:
        self.triangles = triangles
        samples, self.owners = _samples(triangles)
        self.tree = KDTree(samples)

    def __call__(self, points: Floats) -> Floats:
        return self.nearest(points)[0] if len(points) and len(self.triangles) else points

    def nearest(self, points: Floats) -> tuple[Floats, Indices]:
        """With the triangle that each lies in."""
        blocks = map(self._project, np.split(points, range(BLOCK, len(points), BLOCK)))
        feet, owners = map(np.concatenate, zip(*blocks, strict=True))
        return feet, owners

    def _project(self, points: Floats) -> tuple[Floats, Indices]:
        _, samples = self.tree.query(points, range(1, min(CANDIDATES, len(self.owners)) + 1))
        owners = np.sort(self.owners[samples], axis=1)
        feet = _feet(points[:, None], self.triangles[owners])
        best = np.arange(len(points)), _best(points, feet)
        return feet[best], owners[best]


def _samples(triangles: Floats) -> tuple[Floats, Indices]:
    """Rows of points parallel to the shortest side, so that a needle gets a single file."""
    sides = np.sqrt(squared_sides(triangles)).round(6)
    order = (sides.argmin(axis=1)[:, None] + np.arange(1, 4)) % 3
    apex, left, right = triangles[np.arange(len(triangles))[:, None], order].transpose(1, 0, 2)
    row_counts = (sides.max(axis=1) // SPACING).astype(np.int64) + 1
    owners = np.arange(len(triangles)).repeat(row_counts)
    depths = (positions_within(row_counts) + 0.61) / row_counts[owners]
    counts = (depths * sides.min(axis=1)[owners] // SPACING).astype(np.int64) + 1
    # Off-centre, so that symmetric meshes do not give ties.
    across = ((positions_within(counts) + 0.47) / counts.repeat(counts))[:, None]
    owners, depths = owners.repeat(counts), depths.repeat(counts)[:, None]
    base = (1 - across) * left[owners] + across * right[owners]
    return (1 - depths) * apex[owners] + depths * base, owners


def _feet(points: Floats, triangles: Floats) -> Floats:
    """The nearest point of each triangle: within it, or else on one of its sides."""
    sides = np.roll(triangles, -1, axis=-2) - triangles
    offsets = points[..., None, :] - triangles
    along = dot(offsets, sides) / dot(sides, sides).clip(min=1e-300)
    on_sides = _nearest(points, triangles + along.clip(0, 1)[..., None] * sides)
    normals = area_vectors(triangles)
    is_above = dot(np.cross(sides, offsets), normals[..., None, :]).min(axis=-1) > 0
    heights = dot(offsets[..., 0, :], normals) / dot(normals, normals).clip(min=1e-300)
    return np.where(is_above[..., None], points - heights[..., None] * normals, on_sides)


def _nearest(points: Floats, options: Floats) -> Floats:
    best = _best(points, options)
    return np.take_along_axis(options, best[..., None, None], axis=-2)[..., 0, :]


def _best(points: Floats, options: Floats) -> Indices:
    offsets = options - points[..., None, :]
    return np.sqrt(dot(offsets, offsets)).round(9).argmin(axis=-1)
