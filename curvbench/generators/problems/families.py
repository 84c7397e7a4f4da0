"""Families of shapes. One surface, the blobs, the handles and a folder of meshes are all such."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from curvbench.core import limits
from curvbench.core.arrays import Floats, unit
from curvbench.core.errors import CurvbenchError
from curvbench.generators.core_suite.recipe import BLOB_VERTICES, BLOBS, RESOLUTIONS, SPHERE, SPREAD
from curvbench.generators.flat.recipe import FLAT
from curvbench.generators.recipe import Recipe
from curvbench.manifolds.families.blobs import Blob
from curvbench.manifolds.families.handles import LEAST_VERTICES, Handles
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.surfaces.base import ParametricSurface
from curvbench.manifolds.surfaces.shapes import RandomShape
from curvbench.manifolds.triangulations import icosphere
from curvbench.pdes.language.manufactured import Surface

HANDLES = "handles"
LEVEL_SETS = {BLOBS: (Blob, BLOB_VERTICES[0]), HANDLES: (Handles, LEAST_VERTICES)}


class Shape:
    """A polyhedron. Its methods take points by their barycentric weights (point, vertex)."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh

    @property
    def vertices(self) -> sparse.csr_array:
        return sparse.eye_array(self.mesh.vertex_count, format="csr")

    @property
    def reference(self) -> Mesh:
        """Its size and its centre set those of the random fields."""
        return self.mesh

    def locate(self, weights: sparse.csr_array) -> Floats:
        return weights @ self.mesh.vertices

    def normals(self) -> Floats:
        """At the vertices."""
        return self.mesh.vertex_normals


class ExactShape(Shape, ABC):
    @abstractmethod
    def surface(self, weights: sparse.csr_array) -> Surface: ...

    def normals(self) -> Floats:
        return self.surface(self.vertices).normals[..., 0].T


class LevelSet(ExactShape):
    def __init__(self, mesh: Mesh, exact: Blob | Handles) -> None:
        self.mesh, self.exact = mesh, exact

    def locate(self, weights: sparse.csr_array) -> Floats:
        return self.exact.project(weights @ self.mesh.vertices)

    def surface(self, weights: sparse.csr_array) -> Surface:
        n, dn, _ = self.exact.normal_jet(points := self.locate(weights))
        first = unit(np.cross(n.T, np.eye(3)[np.abs(n).argmin(axis=0)]))
        tangents = np.array([first.T, np.cross(n.T, first).T])
        turning = np.einsum("ijp,ejp->eip", dn, tangents)
        return Surface(*(x[..., None] for x in (points.T, n, tangents, turning)))


class Chart(ExactShape):
    def __init__(self, chart: ParametricSurface, resolution: int) -> None:
        self.mesh, self.chart = chart.mesh(resolution), chart
        sides = zip(chart.grid_shape(resolution), chart.periodic, strict=True)
        axes = [np.linspace(0, 1, count, endpoint=not wraps) for count, wraps in sides]
        self._square = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)

    @cached_property
    def reference(self) -> Mesh:
        return self.chart.mesh()

    def locate(self, weights: sparse.csr_array) -> Floats:
        return self.chart.positions(self._in_square(weights))

    def surface(self, weights: sparse.csr_array) -> Surface:
        exact = self.chart.geometry_at(self.chart.coordinates(self._in_square(weights)))
        parts = exact.positions, exact.normals, exact.frames, -exact.bending @ exact.frames
        return Surface(*(np.moveaxis(x, 0, -1)[..., None] for x in parts))

    def _in_square(self, weights: sparse.csr_array) -> Floats:
        """A face may lie across a seam, so each corner is taken on the side of the first."""
        corners, starts = self._square[weights.indices], weights.indptr[:-1]
        offsets = corners - corners[starts].repeat(np.diff(weights.indptr), axis=0)
        corners -= offsets.round() * self.chart.periodic
        return np.add.reduceat(weights.data[:, None] * corners, starts)


@dataclass(frozen=True)
class Family:
    """With no `kind`, its shapes are the user's meshes or the bunny, which the generator holds."""

    kind: Any = None
    resolution: int = 0

    @property
    def is_exact(self) -> bool:
        return self.kind is not None

    @property
    def varies(self) -> bool:
        return self.kind in (Blob, Handles) or isinstance(self.kind, RandomShape)

    @property
    def neighbouring_resolutions(self) -> tuple[int, int]:
        """A coarser one and a finer one."""
        if least := dict(LEVEL_SETS.values()).get(self.kind):
            return max(self.resolution // 2, least), 2 * self.resolution
        return self.kind.neighbouring_resolutions(self.resolution)

    def draw(self, rng: np.random.Generator) -> ExactShape:
        if self.kind in (Blob, Handles):
            exact = self.kind.draw(rng)
            count = round(self.resolution * rng.uniform(1 - SPREAD, 1 + SPREAD))
            least = LEAST_VERTICES if self.kind is Handles else 0
            return LevelSet(exact.mesh(rng, max(count, least)), exact)
        if self.kind.name == SPHERE:
            return LevelSet(icosphere(self.resolution), Blob.sphere())
        return Chart(self.kind.draw(rng) if self.varies else self.kind, self.resolution)


def family_of(
    surface: str | None,
    height: str | None,
    chart: str | None,
    mesh: str | None,
    domain: str | None,
    resolution: int | None,
) -> Family:
    if surface == FLAT:
        raise CurvbenchError(
            "--surface flat has only its own problems. For a plane, use --height 0."
        )
    if surface in LEVEL_SETS:
        Recipe(surface=SPHERE, height=height, chart=chart, mesh=mesh, domain=domain)
        kind, least = LEVEL_SETS[surface]
        count = RESOLUTIONS[BLOBS] if resolution is None else resolution
        limits.require_count("--resolution", count, least, BLOB_VERTICES[1])
        return Family(kind, count)
    one = Recipe(
        surface=surface, height=height, chart=chart, mesh=mesh, domain=domain, resolution=resolution
    )
    return (
        Family(one.symbolic_surface, one.resolution_or_default)
        if one.symbolic_surface
        else Family()
    )
