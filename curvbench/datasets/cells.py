"""The cells that a solver keeps its values on, each of which is one triangle or several."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.manifolds.mesh import Mesh

OF_FACES = ("face_cell", "face_flipped")  # in a sample, and among a dataset's variables


@dataclass(frozen=True, eq=False)
class Cells:
    """A cell that has no face counts for nothing."""

    of_face: Indices
    flipped: Mask  # (face,): whether its normal is opposite to that of its cell
    count: int

    @classmethod
    def of_triangles(cls, count: int) -> Self:
        return cls(np.arange(count), np.zeros(count, bool), count)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return dict(zip(OF_FACES, (self.of_face, self.flipped), strict=True))


@dataclass(frozen=True, eq=False)
class Tiling:
    """Cells on a mesh. Both ways between them and its vertices keep a field's integral."""

    mesh: Mesh
    cells: Cells

    @cached_property
    def areas(self) -> Floats:
        sums = np.bincount(self.cells.of_face, self.mesh.face_areas, self.cells.count)
        return sums.astype(float, copy=False)

    @property
    def centres(self) -> Floats:
        return self.from_vertices @ self.mesh.vertices

    @cached_property
    def from_vertices(self) -> sparse.csr_array:
        """(cell, vertex): the mean over each cell of a field that is linear on its faces."""
        mesh, cell = self.mesh, self.cells.of_face.astype(np.int32)
        shares = (mesh.face_areas / (3 * self.areas[cell])).repeat(3)
        where = cell.repeat(3), mesh.faces.astype(np.int32).ravel()
        return sparse.csr_array((shares, where), (self.cells.count, mesh.vertex_count))

    def at_vertices(self, values: Floats) -> Floats:
        """(sample, vertex, …) from (sample, cell, …): the mean by area of the faces that meet."""
        columns = np.moveaxis(values, 1, 0).reshape(self.cells.count, -1)
        sums = self.from_vertices.T @ (columns * self.areas[:, None])
        means = sums / self.mesh.vertex_areas[:, None]
        return np.moveaxis(means.reshape(-1, len(values), *values.shape[2:]), 0, 1)
