"""A surface is a sympy chart. Its metric, normals and curvature follow exactly."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
from sympy import Expr, Matrix, Symbol, symbols

from curvbench.core.arrays import Floats, Indices
from curvbench.core.symbolic import ArrayFunction, vectorize
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.triangulations import grid_faces

Interval = tuple[float, float]


@dataclass(frozen=True, eq=False)
class ExactGeometry:
    """A surface to second order at some points, in an orthonormal frame at each."""

    positions: Floats  # (point, xyz)
    frames: Floats  # (point, 2, xyz), right-handed about the normal
    bending: Floats  # (point, 2, 2): the second fundamental form, towards the normal

    @property
    def normals(self) -> Floats:
        return np.cross(self.frames[:, 0], self.frames[:, 1])

    @property
    def gaussian_curvature(self) -> Floats:
        return np.linalg.det(self.bending)

    @property
    def mean_curvature(self) -> Floats:
        return np.trace(self.bending, axis1=1, axis2=2) / 2

    def __getitem__(self, points: slice) -> "ExactGeometry":
        return ExactGeometry(self.positions[points], self.frames[points], self.bending[points])


@dataclass(frozen=True, kw_only=True)
class ParametricSurface(ABC):
    """The image of a rectangle under `embed`. `resolution` counts vertices along its first side."""

    name: ClassVar[str]
    default_resolution: ClassVar[int]
    euler_characteristic: ClassVar[int] = 1
    minimum_resolution: ClassVar[int] = 3

    @abstractmethod
    def embed(self, p: Symbol, q: Symbol) -> Matrix:
        """The position in space of the chart's point (p, q)."""

    @property
    def domain(self) -> tuple[Interval, Interval]:
        return (-1.0, 1.0), (-1.0, 1.0)

    @property
    def periodic(self) -> tuple[bool, bool]:
        return False, False

    def metric(self, p: Symbol, q: Symbol) -> Matrix:
        tangents = self.embed(p, q).jacobian([p, q])
        return tangents.T * tangents

    def grid_shape(self, resolution: int) -> tuple[int, int]:
        return resolution, resolution

    def vertex_count(self, resolution: int) -> int:
        rows, columns = self.grid_shape(resolution)
        return rows * columns

    def triangulate(self, resolution: int) -> tuple[Floats, Indices]:
        """The vertices' chart coordinates (vertex, 2), and the faces."""
        shape = self.grid_shape(resolution)
        axes = [
            np.linspace(low, high, count, endpoint=not wraps)
            for (low, high), count, wraps in zip(self.domain, shape, self.periodic, strict=True)
        ]
        coordinates = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
        return coordinates, grid_faces(shape, self.periodic)

    def geometry_at(self, coordinates: Floats) -> ExactGeometry:
        """The exact geometry at chart coordinates (point, 2)."""
        values = np.stack(_chart_derivatives(self)(*coordinates.T), axis=1).reshape(-1, 7, 3)
        positions, tangents = values[:, 0].copy(), values[:, 1:3]
        second_derivatives = values[:, 3:].reshape(-1, 2, 2, 3)
        first = _unit(tangents[:, 0])
        normals = _unit(np.cross(tangents[:, 0], tangents[:, 1]))
        frames = np.stack([first, np.cross(normals, first)], axis=1)
        to_frame = np.linalg.inv(tangents @ frames.mT)
        bending_in_chart = np.einsum("pijx,px->pij", second_derivatives, normals)
        return ExactGeometry(positions, frames, to_frame @ bending_in_chart @ to_frame.mT)

    def sample(self, resolution: int | None = None) -> tuple[Mesh, ExactGeometry]:
        """A mesh, with the exact geometry at its vertices."""
        coordinates, faces = self.triangulate(
            self.default_resolution if resolution is None else resolution
        )
        geometry = self.geometry_at(coordinates)
        return Mesh(geometry.positions, faces), geometry

    def mesh(self, resolution: int | None = None) -> Mesh:
        return self.sample(resolution)[0]


@dataclass(frozen=True, kw_only=True)
class HeightField(ParametricSurface):
    """The graph z = height(x, y)."""

    @abstractmethod
    def height(self, x: Symbol, y: Symbol) -> Expr: ...

    def embed(self, p: Symbol, q: Symbol) -> Matrix:
        return Matrix([p, q, self.height(p, q)])


@cache
def _chart_derivatives(surface: ParametricSurface) -> ArrayFunction:
    chart = symbols("p q", real=True)
    position = surface.embed(*chart)
    tangents = [position.diff(i) for i in chart]
    second = [tangent.diff(j) for tangent in tangents for j in chart]
    return vectorize(
        chart, [entry for vector in (position, *tangents, *second) for entry in vector]
    )


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
