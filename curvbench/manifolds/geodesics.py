"""Distances along a surface, from one of its points."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from curvbench.core.arrays import Floats
from curvbench.manifolds.junctions import joined
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.triangulations import subdivide

LEAST_VERTICES = 5000  # A coarser mesh is subdivided.


class Geodesics:
    """By the heat method (Crane, Weischedel and Wardetzky, 2013)."""

    def __init__(self, mesh: Mesh) -> None:
        import potpourri3d

        used, self._own = np.unique(joined(mesh), return_inverse=True)
        fine = Mesh(mesh.vertices[used], self._own[mesh.faces])
        while fine.vertex_count < LEAST_VERTICES:
            fine = subdivide(fine)
        self._fine, self._noise = fine, np.sqrt(fine.area / fine.vertex_count)
        self._parts = connected_components(fine.adjacency)[1]
        self._solver = potpourri3d.MeshHeatMethodDistanceSolver(fine.vertices, fine.faces)

    def detours(self, point: Floats) -> Floats:
        """(vertex,): the distance less that in space, which is smooth where the distance is not.

        One that is within the method's error is damped, so a plane's distances are nearly exact.
        """
        points, extent = self._fine.vertices, np.ptp(self._fine.vertices, axis=0)
        source = int(np.linalg.norm(points - point, axis=1).argmin())
        detours = self._solver.compute_distance(source) - np.linalg.norm(
            points - points[source], axis=1
        )
        detours = detours.clip(0) * (detours / self._noise).clip(0, 1)
        return np.where(self._parts == self._parts[source], detours, extent.sum())[self._own]
