"""Triangles that tile a mesh's faces: the cells that a solver works on."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.manifolds.junctions import joined
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.topology import Edges
from curvbench.manifolds.triangulations import subdivide

# A triangle's corners, the middles of its sides, and its centre.
PARTS = np.r_[np.eye(3), (np.eye(3) + np.roll(np.eye(3), 1, axis=1)) / 2, np.full((1, 3), 1 / 3)]
QUARTERS = PARTS[[[0, 3, 5], [1, 4, 3], [2, 5, 4], [3, 4, 5]]]


class Places(NamedTuple):
    """Points of a mesh."""

    weights: sparse.csr_array  # barycentric, (point, vertex)
    faces: Indices

    @classmethod
    def within(cls, mesh: Mesh, faces: Indices, shares: Floats) -> Self:
        """`shares` (point, corner) are each one's barycentric coordinates in its face."""
        entries = shares.flatten(), mesh.faces[faces].ravel(), 3 * np.arange(len(faces) + 1)
        weights = sparse.csr_array(entries, (len(faces), mesh.vertex_count))
        weights.eliminate_zeros()
        return cls(weights, faces)

    @classmethod
    def of_vertices(cls, mesh: Mesh) -> Self:
        first = mesh.incidence.indices[mesh.incidence.indptr[:-1]]
        return cls(sparse.eye_array(mesh.vertex_count, format="csr"), first)


@dataclass(frozen=True, eq=False)
class Subdivision:
    """The mesh's vertices keep their numbers, but the sheets of a junction share their first."""

    mesh: Mesh
    cells: Indices
    parents: Indices  # the face that each lies in
    corners: Floats  # (cell, corner, the parent's corner), barycentric

    @classmethod
    def of(cls, mesh: Mesh, splits: int = 0) -> "Subdivision":
        """With each face split in four, so many times."""
        fine, parents = Mesh(mesh.vertices, joined(mesh)[mesh.faces]), np.arange(len(mesh.faces))
        corners = np.broadcast_to(np.eye(3), (len(parents), 3, 3))
        for _ in range(splits):
            fine, parents = subdivide(fine), parents.repeat(4)
            corners = (QUARTERS @ corners[:, None]).reshape(-1, 3, 3)
        return cls(mesh, fine.faces, parents, corners)

    def places(self, shares: Floats, cells: Indices | slice = slice(None)) -> Places:
        """Ordered (point, cell), for barycentric `shares` (point, corner) in each cell."""
        within = (shares @ self.corners[cells]).swapaxes(0, 1).reshape(-1, 3)
        return Places.within(self.mesh, np.tile(self.parents[cells], len(shares)), within)

    @cached_property
    def edges(self) -> Edges:
        return Edges(self.cells)

    @cached_property
    def sides(self) -> Indices:
        """(cell, side): the edge from each corner to the next."""
        return self.edges.find(self.cells, np.roll(self.cells, -1, axis=1))

    @cached_property
    def lengths(self) -> Floats:
        """(cell, side), rounded so that the last bits break no tie."""
        points = self.corners @ self.mesh.vertices[self.mesh.faces[self.parents]]
        lengths = np.linalg.norm(points - np.roll(points, -1, axis=1), axis=-1)
        return np.exp(np.log(lengths / self.mesh.area**0.5).round(6))

    @cached_property
    def areas(self) -> Floats:
        return self.mesh.face_areas[self.parents] * np.abs(np.linalg.det(self.corners))

    def along(self, edges: Indices, shares: Floats) -> Places:
        """So far from each edge's lower end."""
        cell, corner = np.divmod(self.edges.sides[edges, 0], 3)
        is_forward = self.cells[cell, corner] == self.edges.ends[edges, 0]
        share = np.where(is_forward, shares, 1 - shares)[:, None]
        within = (1 - share) * self.corners[cell, corner] + share * self.corners[cell, corner - 2]
        return Places.within(self.mesh, self.parents[cell], within)

    def bisected(self, is_marked: Mask) -> tuple["Subdivision", Indices]:
        """Along longest sides, which keeps the angles (Rivara, 1984). See `split`."""
        longest = np.take_along_axis(self.sides, self.lengths.argmax(axis=1)[:, None], 1)[:, 0]
        is_split = np.zeros(len(self.edges.keys), bool)
        while not is_split[longest[is_marked]].all():
            is_split[longest[is_marked]] = True
            is_marked = is_split[self.sides].sum(axis=1) > 0
        return self.split(np.where(is_split, 0.5, 0))

    def split(self, shares: Floats) -> tuple["Subdivision", Indices]:
        """Each edge so far from its lower end, unless that is 0. Also where each cell came from."""
        first = max(self.cells.max() + 1, self.mesh.vertex_count)
        added, origins = first + (shares > 0).cumsum() - 1, np.arange(len(self.cells))
        cells, corners, sides = self.cells, self.corners, self.sides
        urgency = self.lengths * (shares[sides] > 0)
        while (is_split := urgency.any(axis=1)).any():
            order = (urgency[is_split].argmax(axis=1)[:, None] + np.arange(3)) % 3
            turned = np.flatnonzero(is_split)[:, None], order
            (a, b, c), (p, q, r) = cells[turned].T, corners[turned].swapaxes(0, 1)
            (ab, bc, ca), (_, of_bc, of_ca) = sides[turned].T, urgency[turned].T
            share = np.where(a < b, shares[ab], 1 - shares[ab])[:, None]
            middle, none = (1 - share) * p + share * q, np.zeros_like(ab)
            halves = np.stack([p, middle, r], 1), np.stack([middle, q, r], 1)
            cells = np.r_[cells[~is_split], np.c_[a, added[ab], c], np.c_[added[ab], b, c]]
            corners = np.concatenate([corners[~is_split], *halves])
            sides = np.r_[sides[~is_split], np.c_[none, none, ca], np.c_[none, bc, none]]
            urgency = np.r_[urgency[~is_split], np.c_[none, none, of_ca], np.c_[none, of_bc, none]]
            origins = np.r_[origins[~is_split], np.tile(origins[is_split], 2)]
        return Subdivision(self.mesh, cells, self.parents[origins], corners), origins
