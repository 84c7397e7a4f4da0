from dataclasses import dataclass
from math import tau
from typing import ClassVar

from sympy import Matrix, Symbol, cos, sin

from curvbench.manifolds.surfaces.base import Interval, ParametricSurface


@dataclass(frozen=True, kw_only=True)
class Torus(ParametricSurface):
    """A tube of radius 1 round a circle of radius 2 in the xy plane."""

    name: ClassVar[str] = "torus"
    default_resolution: ClassVar[int] = 32
    minimum_resolution: ClassVar[int] = 6
    euler_characteristic: ClassVar[int] = 0

    def embed(self, p: Symbol, q: Symbol) -> Matrix:
        ring = 2 + cos(q)
        return Matrix([ring * cos(p), ring * sin(p), sin(q)])

    @property
    def domain(self) -> tuple[Interval, Interval]:
        return (0.0, tau), (0.0, tau)

    @property
    def periodic(self) -> tuple[bool, bool]:
        return True, True

    def grid_shape(self, resolution: int) -> tuple[int, int]:
        return resolution, resolution // 2
