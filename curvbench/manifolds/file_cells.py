"""The way between the polygons of a file and the faces of the mesh in use."""

from functools import cached_property

import numpy as np

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.nearest import nearest_faces
from curvbench.manifolds.original import Correspondence


class FileCells:
    """Repair is undone exactly. After remeshing, each face and polygon takes the nearest other."""

    def __init__(self, mesh_map: Correspondence) -> None:
        self.mesh_map, self.count = mesh_map, len(mesh_map.original.polygons.sizes)

    @cached_property
    def of_face(self) -> Indices:
        return self.of_triangle[self._sources]

    @property
    def flipped(self) -> Mask:
        """Whether each face is turned against its polygon."""
        own = self._triangles.face_area_vectors[self._sources]
        return np.vecdot(self.mesh_map.mesh.face_area_vectors, own) < 0

    def to_file(self, values: Floats) -> Floats:
        """(polygon, …) from (face, …). What is no part of the surface gets NaN."""
        found = np.full((self.count, *values.shape[1:]), np.nan)
        if self.mesh_map.is_remeshed:
            by_area = np.argsort(self._triangles.face_areas)  # A polygon's largest comes last.
            faces = nearest_faces(self.mesh_map.mesh, _centres(self._triangles)[by_area])
            found[self.of_triangle[by_area]] = values[faces]
        else:
            found[self.of_face] = values
        return found

    @cached_property
    def _triangles(self) -> Mesh:
        return Mesh(self.mesh_map.original.points, self.mesh_map.original.triangles)

    @cached_property
    def of_triangle(self) -> Indices:
        """The polygon of each of the file's own triangles."""
        return np.arange(self.count).repeat((self.mesh_map.original.polygons.sizes - 2).clip(min=0))

    @cached_property
    def _sources(self) -> Indices:
        """The file's triangle under each face."""
        centres, own = _centres(self.mesh_map.mesh), _centres(self._triangles)
        tolerance = 0.01 * self.mesh_map.mesh.face_areas**0.5
        if own.shape == centres.shape and (np.abs(own - centres).max(axis=1) < tolerance).all():
            return np.arange(len(own))
        solid = np.flatnonzero(self._triangles.face_areas)
        surface = Mesh(self._triangles.vertices, self._triangles.faces[solid])
        return solid[nearest_faces(surface, centres)]


def _centres(mesh: Mesh) -> Floats:
    return mesh.incidence.T @ mesh.vertices / 3
