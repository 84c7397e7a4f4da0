"""A mesh with its edges halved some times, and the way from the mesh to its nodes and back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.rims import Rims
from curvbench.manifolds.triangulations import subdivide
from curvbench.pdes.language.regions import Patch


@dataclass(frozen=True, eq=False)
class Refinement:
    coarse: Mesh
    levels: int
    fine: Mesh  # whose vertices are called nodes
    kept: Indices  # the node at each vertex

    @classmethod
    def of(cls, mesh: Mesh, levels: int) -> Self:
        """Of the polyhedron."""
        return cls(mesh, levels, subdivide(mesh, levels), np.arange(mesh.vertex_count))

    @cached_property
    def hats(self) -> sparse.csr_array:
        """(node, vertex): linear interpolation. A hat falls evenly with each ring of nodes."""
        identity = sparse.eye_array(self.fine.vertex_count, dtype=bool, format="csr")
        step, within = identity + self.fine.adjacency.astype(bool), identity[:, self.kept]
        total = within.astype(float)
        for _ in range(2**self.levels - 1):
            total += (within := step @ within)
        return total / 2**self.levels

    @cached_property
    def parts(self) -> Indices:
        """Each node's connected part."""
        return connected_components(self.fine.adjacency)[1]

    def along_rims(self, within: Mask) -> tuple[Indices, Floats]:
        """The nodes of the rim's edges there, and each one's share (node, 1) of their length."""
        is_inside = within[self._rims.edges].all(axis=1)
        nodes, ends = np.unique(self._rims.edges[is_inside], return_inverse=True)
        halves = self._rims.edge_lengths[is_inside].repeat(2) / 2
        return nodes, np.bincount(ends.ravel(), halves).astype(float)[:, None]

    @cached_property
    def _rims(self) -> Rims:
        return Rims(self.fine)

    def nodes_in(self, patch: Patch) -> Mask:
        """Those at its vertices, on its edges, and in the faces that its edges enclose."""
        own = np.flatnonzero(patch.vertices)
        pairs = np.r_[patch.edges, patch.edges[:, ::-1], np.c_[own, own]]
        joined = sparse.csr_array((np.ones(len(pairs)), pairs.T), (len(patch.vertices),) * 2)
        parents = self.hats.sign()
        return (parents @ joined * parents).sum(axis=1) == parents.sum(axis=1) ** 2
