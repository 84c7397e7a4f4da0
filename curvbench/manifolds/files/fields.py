"""The fields of a mesh file, carried to the vertices of its repaired surface."""

from functools import cached_property

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.files.polygons import FileField, Polygons, triangulate
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.repair import clean, make_manifold
from curvbench.manifolds.topology import first_equal_row
from curvbench.manifolds.welding import weld

ROUNDING = 1e-6  # Of a field's largest value: what single precision cannot tell apart.


class Surface:
    """A file's mesh after repair. Without faces it is a cloud of all the file's points."""

    def __init__(self, polygons: Polygons) -> None:
        self.polygons, self.repairs = polygons, dict[str, int]()
        self.mesh = Mesh(polygons.vertices, np.empty((0, 3), np.int64))
        self.file_vertex: Indices = np.arange(len(polygons.vertices))
        self.is_cloud = not np.any(polygons.sizes >= 3)
        if not self.is_cloud:
            self._triangles = triangulate(polygons)
            loaded = make_manifold(clean(polygons.vertices, polygons.joined(self._triangles)))
            self.mesh, self.repairs = loaded.mesh, dict(loaded.repairs)
            if polygons.stand_ins is not None:  # The inside of a volume is no flaw.
                self.repairs.pop("unreferenced_vertices", None)
            if loaded.file_vertex is not None:
                self.file_vertex = loaded.file_vertex

    def carry(self, name: str, field: FileField) -> Floats:
        """(vertex, component), or a number's (1, 1).

        A vertex takes the mean of the points that were welded into it, or the mean by area of the
        cells whose faces meet there. So the cells and points inside a volume do not count.
        """
        if field.place == "number" or (self.is_cloud and field.place == "point"):
            return _finite(name, field, np.arange(len(field.values)))
        if self.is_cloud:
            raise CurvbenchError(f"Its field {name!r} is on cells, but it has no faces.")
        weights = self.point_weights if field.place == "point" else self._polygon_weights
        rows = weights.indices if field.place == "point" else self.polygons.cells[weights.indices]
        values, starts = _finite(name, field, rows), weights.indptr[:-1]
        # Averaging the differences from the first value keeps equal values exact.
        differences = values - values[starts].repeat(np.diff(weights.indptr), axis=0)
        shift = np.add.reduceat(weights.data[:, None] * differences, starts)
        return values[starts] + shift / weights.sum(axis=1)[:, None]

    def on_faces(self, name: str, field: FileField) -> Floats:
        """(face, component), from a field on cells."""
        return _finite(
            name, field, self.polygons.cells[self._polygons[self._file_corners[:, 0] // 3]]
        )

    def jumps(self, field: FileField) -> bool:
        """Whether points that were welded hold different values."""
        if self.is_cloud or field.place != "point":
            return False
        weights = self.point_weights
        values = field.values[weights.indices]
        first = values[weights.indptr[:-1]].repeat(np.diff(weights.indptr), axis=0)
        return bool(np.abs(values - first).max() > ROUNDING * np.abs(values).max())

    @cached_property
    def point_weights(self) -> sparse.csr_array:
        """(vertex, point): one where the file's point became that vertex."""
        return self._meeting(self._triangles.ravel()[self._file_corners])

    @cached_property
    def _polygon_weights(self) -> sparse.csr_array:
        """By whole polygons, so that the diagonals that divide them do not matter."""
        weights = self._meeting(self._polygons[self._file_corners // 3])
        weights.data = np.bincount(self._polygons, self._file_areas)[weights.indices]
        return weights

    @cached_property
    def _polygons(self) -> Indices:
        """Of each of the file's triangles."""
        counts = (self.polygons.sizes - 2).clip(min=0)
        return np.arange(len(counts)).repeat(counts)

    def _meeting(self, sources: Indices) -> sparse.csr_array:
        """(vertex, source): one where some corner at the vertex comes from that source."""
        pairs = self.mesh.faces.ravel(), sources.ravel()
        return sparse.csr_array((np.ones(sources.size), pairs)).sign()

    @cached_property
    def _file_areas(self) -> Floats:
        return Mesh(self.polygons.vertices, self._triangles).face_areas

    @cached_property
    def _file_corners(self) -> Indices:
        """(face, corner): which corner of the file's triangles each one was.

        Tracing faces, and not vertices, lets each side of a cut keep its own values.
        """
        before = self.polygons.joined(self._triangles)
        after = self.file_vertex[self.mesh.faces]
        if np.array_equal(before, after):
            return np.arange(after.size).reshape(-1, 3)
        if "welded_vertices" in self.repairs:
            before = weld(self.polygons.vertices, before)[0]
        face = first_equal_row(np.sort(np.r_[before, after], axis=1))[len(before) :]
        # A face that was split at a T-junction is new. It takes the largest face at each corner.
        by_area = np.argsort(self._file_areas).repeat(3) * 3 + np.arange(before.size) % 3
        at_vertex = np.zeros(len(self.polygons.vertices), np.int64)
        at_vertex[before.ravel()[by_area]] = by_area
        corners, is_old = at_vertex[after], face < len(before)
        place = (after[is_old, :, None] == before[face[is_old], None, :]).argmax(axis=2)
        corners[is_old] = 3 * face[is_old, None] + place
        return corners


def _finite(name: str, field: FileField, rows: Indices) -> Floats:
    values = field.values[rows].astype(np.float64)
    if not (is_finite := np.isfinite(values).all(axis=1)).all():
        row = rows[is_finite.argmin()]
        where = "" if field.place == "number" else f" at {field.place} {row}, counting from 0"
        raise CurvbenchError(
            f"Its field {name!r} is not finite{where}. Mend it, or move the file out of the folder."
        )
    return values
