"""The fields of a mesh file, carried to the vertices and faces of its repaired surface."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.files.polygons import FileField, Polygons, triangulate
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.repair import clean, cut, make_manifold
from curvbench.manifolds.topology import Edges, first_equal_row
from curvbench.manifolds.welding import weld

ROUNDING = 1e-6  # Of a value: what single precision cannot tell apart.
SIDES = "_side_of_seam"  # A field of labels. Points with different ones are not welded.


class FileSurface:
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
            if sides := polygons.fields.get(SIDES):
                self._open_seams(sides.values[:, 0].astype(np.int64))

    def parted(self, fields: Iterable[np.ndarray]) -> "FileSurface":
        """Not welded where one of the fields jumps. Each is (point of `points`, component)."""
        if self.is_cloud or self.point_weights.nnz == self.mesh.vertex_count:
            return self
        sides: Indices = np.zeros(len(self.points), np.int64)
        for values in fields:
            labels = _labels(self._welded[self.points], values)
            sides = first_equal_row(np.c_[sides, labels]) if labels.any() else sides
        if not sides.any():
            return self
        column = np.zeros((len(self.polygons.vertices), 1))
        column[self.points, 0] = sides
        fields_and_sides = self.polygons.fields | {SIDES: FileField("point", column)}
        return FileSurface(replace(self.polygons, fields=fields_and_sides))

    def carry(self, name: str, field: FileField) -> Floats:
        """(vertex, component), or a number's (1, component).

        A vertex takes the mean of the points that were welded into it, or the mean by area of the
        cells whose faces meet there. So the cells and points inside a volume do not count.
        """
        if field.place == "number":
            return _finite(name, field, np.arange(1))
        if field.place == "point":
            values = self.on_vertices(field.values[self.points])
            if not (is_finite := np.isfinite(values).all(axis=1)).all():
                raise not_finite(name, field.place, self.file_vertex[is_finite.argmin()])
            return values
        if self.is_cloud:
            raise CurvbenchError(f"Its field {name!r} is on cells, but it has no faces.")
        weights = self._polygon_weights
        return _means(weights, _finite(name, field, self.polygons.cells[weights.indices]))

    def on_vertices(self, values: np.ndarray) -> Floats:
        """(vertex, component), from values at `points`. NaN stays only where all copies have it."""
        if self.is_cloud:
            return values.astype(np.float64)
        rows = np.searchsorted(self.points, self.point_weights.indices)
        return _means(self.point_weights, values[rows].astype(np.float64))

    def on_faces(self, name: str, field: FileField) -> Floats:
        """(face, component), from a field on cells."""
        return _finite(name, field, self.polygons.cells[self.face_polygons])

    def require_one_value(self, name: str, field: FileField) -> None:
        """Of faces that repeat one another only the first is kept, so they must agree.

        The field has a row for each of the file's points, or for each polygon.
        """
        if "duplicate_faces" not in self.repairs or field.place == "number":
            return
        welded = self._welded[self._triangles]
        order = welded.argsort(axis=1)
        first = first_equal_row(np.take_along_axis(welded, order, axis=1))
        again = np.flatnonzero((first != np.arange(len(first))) & (self._file_areas > 0))
        rows = np.take_along_axis(self._triangles, order, axis=1)
        rows = rows if field.place == "point" else self._polygons[:, None]
        if differ(field.values[rows[again]], field.values[rows[first[again]]]).any():
            raise CurvbenchError(
                f"It has the same faces twice, with different values of {name!r}, as both sides "
                "of a thin wall or two runs would have. Save only one of them in this file."
            )

    @cached_property
    def points(self) -> Indices:
        """Those of the file's points that are on the surface."""
        if self.is_cloud:
            return self.file_vertex
        return np.flatnonzero(np.bincount(self.point_weights.indices))

    @property
    def first_copies(self) -> Indices:
        """For each vertex, the place among `points` of the first that became it."""
        if self.is_cloud:
            return self.file_vertex
        weights = self.point_weights
        return np.searchsorted(self.points, weights.indices[weights.indptr[:-1]])

    @cached_property
    def face_polygons(self) -> Indices:
        """The polygon that each face is part of."""
        return self._polygons[self._file_faces]

    @cached_property
    def flipped(self) -> Mask:
        """Whether repair turned each face against its polygon."""
        if "rewound_faces" not in self.repairs:
            return np.zeros(len(self.mesh.faces), bool)
        before = Mesh(self.polygons.vertices, self._triangles[self._file_faces])
        after = Mesh(self.mesh.vertices, self.mesh.faces)
        return np.einsum("fx,fx->f", before.face_area_vectors, after.face_area_vectors) < 0

    @cached_property
    def point_weights(self) -> sparse.csr_array:
        """(vertex, point): one where the file's point became that vertex."""
        return self._meeting(self._triangles.ravel()[self._file_corners])

    @cached_property
    def _polygon_weights(self) -> sparse.csr_array:
        """By whole polygons, so that the diagonals that divide them do not matter."""
        weights = self._meeting(self.face_polygons.repeat(3))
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
    def _welded(self) -> Indices:
        """For each of the file's points, the one that it was welded to."""
        places = self.polygons.joined(np.arange(len(self.polygons.vertices)))
        if "welded_vertices" in self.repairs:
            welded = weld(self.polygons.vertices, places[self._triangles])[0]
            places[self._triangles] = welded
        return places

    @cached_property
    def _file_faces(self) -> Indices:
        """Which of the file's triangles each face is, or is part of."""
        if not self.repairs.keys() & {"degenerate_faces", "duplicate_faces"}:
            return np.arange(len(self._triangles))
        before, after = self._compared()
        face = first_equal_row(np.sort(np.r_[before, after], axis=1))[len(before) :]
        if (is_new := face >= len(before)).any():  # It was split off at a T-junction.
            face[is_new] = _containing(self.polygons.vertices, before, after[is_new])
        return face

    @cached_property
    def _file_corners(self) -> Indices:
        """(face, corner): which corner of the file's triangles each one was.

        Tracing faces, and not vertices, lets each side of a cut keep its own values.
        """
        before, after = self._compared()
        corners: Indices = 3 * self._file_faces[:, None] + np.arange(3)
        face, corner = np.nonzero(before[self._file_faces] != after)
        is_at = before[self._file_faces[face]] == after[face, corner, None]
        corners[face, corner] = 3 * self._file_faces[face] + is_at.argmax(axis=1)
        if (is_new := ~is_at.any(axis=1)).any():  # A T-junction takes its largest face's point.
            by_area = np.argsort(self._file_areas).repeat(3) * 3 + np.arange(before.size) % 3
            at_vertex = np.zeros(len(self.polygons.vertices), np.int64)
            at_vertex[before.ravel()[by_area]] = by_area
            corners[face[is_new], corner[is_new]] = at_vertex[after[face, corner][is_new]]
        return corners

    def _compared(self) -> tuple[Indices, Indices]:
        """The file's triangles and the faces, both on the file's points after welding."""
        return self._welded[self._triangles], self.file_vertex[self.mesh.faces]

    def _open_seams(self, sides: Indices) -> None:
        """Each face keeps its place and its winding, so it can still be traced."""
        points = self._triangles.ravel()[self._file_corners].ravel()
        vertices = self.mesh.faces.ravel()
        keys = vertices * (sides.max() + 1) + sides[points]
        _, firsts, parted = np.unique(keys, return_index=True, return_inverse=True)
        faces, copied = cut(Edges(parted.reshape(-1, 3)), len(firsts))
        order = np.argsort(points[firsts[copied]], kind="stable")  # as in the file
        added, corners = len(order) - self.mesh.vertex_count, firsts[copied[order]]
        self.mesh = Mesh(self.mesh.vertices[vertices[corners]], order.argsort()[faces])
        self.file_vertex = points[corners]
        self.repairs |= {"seam_vertices": added} if added else {}


def differ(one: np.ndarray, other: np.ndarray) -> Mask:
    """For each row, whether they are further apart than rounding. NaN differs from nothing."""
    one, other = one.astype(np.float64), other.astype(np.float64)
    sizes = np.fmax(np.abs(one), np.abs(other))
    usual = np.median(known) if len(known := sizes[sizes > 0]) else 0
    with np.errstate(invalid="ignore"):
        return (np.abs(one - other) > ROUNDING * np.fmax(sizes, usual)).any(axis=-1)


def unsigned(vectors: np.ndarray) -> np.ndarray:
    """Alike for v and −v."""
    return (vectors[:, :, None] * vectors[:, None]).reshape(len(vectors), -1)


def _labels(places: Indices, values: np.ndarray) -> Indices:
    """0, 1, … for the distinct values at each place."""
    labels = np.zeros(len(places), np.int64)
    left = np.flatnonzero(~np.isnan(values).any(axis=1))
    while len(left):
        _, first, place = np.unique(places[left], return_index=True, return_inverse=True)
        left = left[differ(values[left], values[left[first[place]]])]
        labels[left] += 1
    return labels


def _means(weights: sparse.csr_array, values: Floats) -> Floats:
    """For each row of the weights, from a value for each of their entries."""
    starts = weights.indptr[:-1]
    if len(values) == len(starts):
        return values
    # Averaging the differences from one of the values keeps equal values exact.
    base = np.fmax.reduceat(values, starts)
    shares = np.where(np.isnan(values), 0, weights.data[:, None])
    with np.errstate(invalid="ignore"):
        differences = np.nan_to_num(values - base.repeat(np.diff(weights.indptr), axis=0))
        return base + np.add.reduceat(shares * differences, starts) / np.add.reduceat(
            shares, starts
        )


def _containing(vertices: Floats, triangles: Indices, pieces: Indices) -> Indices:
    """For each piece, the triangle that holds its centre, among those that it touches."""
    own, others = (Mesh(vertices, faces).incidence for faces in (pieces, triangles))
    piece, triangle = (own.T @ others).tocoo().coords
    spokes = vertices[triangles[triangle]] - vertices[pieces[piece]].mean(axis=1, keepdims=True)
    blades = np.cross(spokes, np.roll(spokes, 1, axis=1))
    # The three triangles about a point add up to the whole only if it lies inside.
    inside = np.linalg.norm(blades.sum(axis=1), axis=1) / np.linalg.norm(blades, axis=2).sum(axis=1)
    found, order = np.zeros(len(pieces), np.int64), np.argsort(inside)
    found[piece[order]] = triangle[order]
    return found


def _finite(name: str, field: FileField, rows: Indices) -> Floats:
    values = field.values[rows].astype(np.float64)
    if not (is_finite := np.isfinite(values).all(axis=1)).all():
        raise not_finite(name, field.place, rows[is_finite.argmin()])
    return values


def not_finite(name: str, place: str, row: int) -> CurvbenchError:
    where = "" if place == "number" else f" at {place} {row}, counting from 0"
    return CurvbenchError(
        f"Its field {name!r} is not finite{where}, or the file marks it as not valid there. "
        "Mend it, or move the file out of the folder."
    )
