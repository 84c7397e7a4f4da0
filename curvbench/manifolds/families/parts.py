"""A shape from the user's file, with its fields. Remeshed, its surface is still the file's."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Indices
from curvbench.manifolds.families.shapes import Shape
from curvbench.manifolds.files.polygons import FileField
from curvbench.manifolds.junctions import open_edges
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.nearest import barycentric, sampling
from curvbench.manifolds.original import Correspondence, Original
from curvbench.manifolds.remeshing.projection import Projector
from curvbench.manifolds.subdivision import Places
from curvbench.manifolds.topology import Edges

MOST_LABELS = 32  # A field on cells with more values has no regions to resolve.


def part_of(mesh: Mesh, original: Original | None) -> Shape:
    if original is None:
        return Shape(mesh)
    way, fields = Correspondence(original, mesh), {}
    for name, field in original.polygons.fields.items():
        read = way.surface.on_faces if field.place == "cell" else way.surface.carry
        fields[name] = FileField(field.place, read(name, field))
    return Remeshed(mesh, way.surface.mesh, fields) if way.is_remeshed else Shape(mesh, fields)


class Remeshed(Shape):
    """Its fields lie on the `source` mesh."""

    def __init__(self, mesh: Mesh, source: Mesh, fields: Mapping[str, FileField]) -> None:
        super().__init__(mesh, fields)
        self.source, self._centre = source, source.vertices.mean(axis=0)
        self._unit = np.sqrt(source.area / max(source.vertex_count, mesh.vertex_count))

    def locate(self, weights: sparse.csr_array) -> Floats:
        """A face is first bent to its boundary's curve (Gordon and Hall, 1973)."""
        points = self._in_units(weights @ self.mesh.vertices)
        first, second = (weights[:, ends] for ends in self._open_edges.T)
        point, edge = (first * second).tocoo().coords
        if len(point):
            a, b = (x[point, edge][:, None] for x in (first, second))
            tails, heads = self._in_units(self.mesh.vertices[self._open_edges[edge].T])
            along = (a * tails + b * heads) / (a + b)
            np.add.at(points, point, (a + b) * (self._onto_boundary(along) - along))
        return self._onto_surface(points) * self._unit + self._centre

    def with_fields(self, fields: Mapping[str, FileField]) -> Self:
        back = sampling(self.mesh, self.source)
        return super().with_fields(
            {n: FileField("point", back @ x.values) for n, x in fields.items()}
        )

    def in_source(self, places: Places) -> tuple[Indices, Floats]:
        points = self._in_units(self.locate(places.weights))
        feet, faces = self._onto_surface.nearest(points)
        return faces, barycentric(self._onto_surface.triangles[faces], feet)

    def seams(self, name: str) -> tuple[Floats, Floats]:
        """Points where a field on cells changes, and at each the size of the lesser region."""
        if self.fields[name].place != "cell":
            return super().seams(name)
        labels = np.unique(self.fields[name].values, axis=0, return_inverse=True)[1]
        edges = Edges(self.source.faces)
        sides = labels[edges.sides // 3]
        is_seam = (sides[:, 0] != sides[:, 1]) & (labels.max() < MOST_LABELS)
        sizes = np.sqrt(np.bincount(labels, self.source.face_areas))[sides[is_seam]].min(axis=1)
        ends, shares = (
            self.source.vertices[edges.ends[is_seam]],
            np.linspace(0, 1, 5)[:, None, None],
        )
        return ((1 - shares) * ends[:, 0] + shares * ends[:, 1]).reshape(-1, 3), np.tile(sizes, 5)

    def _in_units(self, points: Floats) -> Floats:
        return (points - self._centre) / self._unit

    @cached_property
    def _open_edges(self) -> Indices:
        return open_edges(self.mesh)[0]

    @cached_property
    def _onto_surface(self) -> Projector:
        return Projector(self._in_units(self.source.vertices)[self.source.faces])

    @cached_property
    def _onto_boundary(self) -> Projector:
        edges = open_edges(self.source)[0]
        return Projector(self._in_units(self.source.vertices)[edges[:, [0, 1, 1]]])
