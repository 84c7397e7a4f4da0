"""Each vertex's nearest vertices, in space or along the surface."""

import math
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import islice

import numpy as np
from scipy.spatial import KDTree

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError, NotApplicable
from curvbench.manifolds.mesh import Mesh

TIE = 1e-7  # distances that differ by less than this share are equal
SPARE = 8  # candidates kept beyond those asked for, so that a tie at the last place is seen
CHUNK = 2**21  # candidates held at once


def nearest_neighbours(mesh: Mesh, count: int, geodesic: bool = False) -> Indices:
    """(vertex, count): the vertex itself, then the others, nearest first.

    Equal distances, which regular meshes are full of, are ordered by position (x, then y, then z),
    so the result does not depend on how vertices are numbered. Where a mesh, or with `geodesic`
    a connected piece of it, has fewer than `count` vertices, the vertex itself fills the row.
    """
    if count < 1:
        raise CurvbenchError(f"The number of neighbours must be at least 1, not {count}.")
    if geodesic and not len(mesh.faces):
        raise NotApplicable("Geodesic neighbours need faces. Use neighbours in space instead.")
    by_position = np.lexsort(mesh.vertices.T[::-1]).argsort()
    result = np.arange(mesh.vertex_count).repeat(count).reshape(-1, count)
    search = _AlongSurface(mesh) if geodesic else _InSpace(mesh)
    pending, size = np.arange(mesh.vertex_count), count + SPARE
    while len(pending):
        undecided = []
        for sources in _chunks(pending, size):
            distances, found = search(sources, size)
            farther = distances[:, 1:] > distances[:, :-1] * (1 + TIE)
            shells = np.pad(farther.cumsum(axis=1), ((0, 0), (1, 0)))
            found = np.where(np.isinf(distances), sources[:, None], found)
            ties = np.where(found == sources[:, None], -1, by_position[found])
            order = np.lexsort((ties, shells))[:, :count]
            result[sources] = np.take_along_axis(found, order, axis=1)
            cut_short = (shells[:, count - 1] == shells[:, -1]) & np.isfinite(distances[:, -1])
            undecided.append(sources[cut_short])
        pending, size = np.concatenate(undecided), 2 * size
    return result


def _chunks(sources: Indices, size: int) -> Iterator[Indices]:
    step = max(1, CHUNK // size)
    return (sources[start : start + step] for start in range(0, len(sources), step))


class _InSpace:
    def __init__(self, mesh: Mesh) -> None:
        self.tree = KDTree(mesh.vertices)

    def __call__(self, sources: Indices, size: int) -> tuple[Floats, Indices]:
        """(source, size) distances, rising and infinite once none are left, and their vertices."""
        return self.tree.query(self.tree.data[sources], size)


class _AlongSurface:
    """Dijkstra's search, stopped after `size` vertices, so its cost does not grow with the mesh."""

    def __init__(self, mesh: Mesh) -> None:
        self.steps: list[list[tuple[float, int]]] = [[] for _ in range(mesh.vertex_count)]
        ends, lengths = _straight_steps(mesh)
        for (i, j), length in zip(ends.tolist(), lengths.tolist(), strict=True):
            self.steps[i].append((length, j))
            self.steps[j].append((length, i))

    def __call__(self, sources: Indices, size: int) -> tuple[Floats, Indices]:
        distances = np.full((len(sources), size), np.inf)
        found = np.zeros((len(sources), size), np.int64)
        for row, source in enumerate(sources.tolist()):
            reached = list(islice(self._outwards(source), size))
            distances[row, : len(reached)], found[row, : len(reached)] = zip(*reached, strict=True)
        return distances, found

    def _outwards(self, source: int) -> Iterator[tuple[float, int]]:
        best, front = {source: 0.0}, [(0.0, source)]
        while front:
            distance, vertex = heappop(front)
            if distance == best[vertex]:
                yield distance, vertex
                for length, other in self.steps[vertex]:
                    if distance + length < best.get(other, math.inf):
                        best[other] = distance + length
                        heappush(front, (distance + length, other))


def _straight_steps(mesh: Mesh) -> tuple[Indices, Floats]:
    """The ends and lengths of the edges, and of the straight lines across two adjacent faces.

    Along edges alone, one diagonal of a square would be 41% longer than the other.
    """
    ends, apexes = np.sort(mesh.half_edges), np.roll(mesh.faces, 1, axis=1).ravel()
    order = np.lexsort(ends.T)
    ends, apexes = ends[order], apexes[order]
    shared = np.flatnonzero((ends[1:] == ends[:-1]).all(axis=1))
    shared = shared[mesh.adjacency[*ends[shared].T] == 2] if len(shared) else shared
    pairs = np.stack([apexes[shared], apexes[shared + 1]], axis=1)

    # Unfold both faces into a plane, in which the shared edge runs from (0, 0) to (1, 0).
    tails, heads = mesh.vertices[ends[shared].T]
    edges, spokes = (heads - tails)[:, None], mesh.vertices[pairs] - tails[:, None]
    squares = (edges**2).sum(axis=-1).clip(min=np.finfo(float).tiny)
    x = (spokes * edges).sum(axis=-1) / squares
    y = np.linalg.norm(np.cross(spokes, edges), axis=-1) / squares
    crossing = (x * y[:, ::-1]).sum(axis=1)
    inside = (crossing > 0) & (crossing < y.sum(axis=1))
    across = np.hypot(x[:, 0] - x[:, 1], y.sum(axis=1)) * np.sqrt(squares[:, 0])

    along = np.linalg.norm(np.subtract(*mesh.vertices[mesh.edges.T]), axis=1)
    return np.concatenate([mesh.edges, pairs[inside]]), np.concatenate([along, across[inside]])
