"""A triangle mesh, and what follows directly from its vertices and faces."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Mesh:
    """Float64 vertices (vertex, xyz) and int64 faces (face, corner). A point cloud has no faces."""

    vertices: Floats
    faces: Indices

    @property
    def vertex_count(self) -> int:
        return len(self.vertices)

    @cached_property
    def face_area_vectors(self) -> Floats:
        first, second, third = (self.vertices[corner] for corner in self.faces.T)
        return np.cross(second - first, third - first) / 2

    @cached_property
    def face_areas(self) -> Floats:
        return np.linalg.norm(self.face_area_vectors, axis=1)

    @property
    def face_normals(self) -> Floats:
        return self.face_area_vectors / self.face_areas[:, None]

    @property
    def area(self) -> float:
        return float(self.face_areas.sum())

    @cached_property
    def vertex_areas(self) -> Floats:
        """A third of each face goes to each corner: the lumped mass."""
        return np.bincount(self.faces.ravel(), self.face_areas.repeat(3), self.vertex_count) / 3

    @cached_property
    def vertex_normals(self) -> Floats:
        """Unit normals, averaged over faces by area. They mean something only if `is_oriented`."""
        sums = self.incidence @ self.face_area_vectors
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=np.finfo(float).tiny)

    @cached_property
    def incidence(self) -> sparse.csr_array:
        """(vertex, face): one where the vertex is a corner of the face."""
        face = np.arange(len(self.faces)).repeat(3)
        shape = (self.vertex_count, len(self.faces))
        return sparse.csr_array((np.ones(len(face)), (self.faces.ravel(), face)), shape=shape)

    @property
    def half_edges(self) -> Indices:
        """(3 · face, 2): row 3f + c runs from corner c of face f to its next corner."""
        return np.stack([self.faces, np.roll(self.faces, -1, axis=1)], axis=-1).reshape(-1, 2)

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """(vertex, vertex), symmetric, with sorted indices: how many faces share each edge."""
        tails, heads = self.half_edges.T
        shape = (self.vertex_count, self.vertex_count)
        one_way = sparse.csr_array((np.ones(len(tails), np.int32), (tails, heads)), shape=shape)
        return (one_way + one_way.T).tocsr().sorted_indices()

    @cached_property
    def edges(self) -> Indices:
        """(edge, 2): each edge once, lower vertex first, in lexicographic order."""
        return np.stack(sparse.triu(self.adjacency).coords, axis=1).astype(np.int64)

    @cached_property
    def on_boundary(self) -> Mask:
        return (self.adjacency == 1).sum(axis=1) > 0

    @cached_property
    def is_oriented(self) -> bool:
        """Whether neighbouring faces agree on which side is out."""
        keys = np.sort(self.half_edges @ np.array([self.vertex_count, 1]))
        return bool(np.all(keys[1:] != keys[:-1]))

    @property
    def euler_characteristic(self) -> int:
        return self.vertex_count - len(self.edges) + len(self.faces)
