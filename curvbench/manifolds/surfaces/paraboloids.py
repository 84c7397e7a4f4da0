from dataclasses import dataclass
from typing import ClassVar

from sympy import Expr, Symbol

from curvbench.manifolds.surfaces.base import HeightField


@dataclass(frozen=True, kw_only=True)
class EllipticParaboloid(HeightField):
    """The bowl z = x² + y² over [−1, 1]²."""

    name: ClassVar[str] = "elliptic-paraboloid"
    default_resolution: ClassVar[int] = 50

    def height(self, x: Symbol, y: Symbol) -> Expr:
        return x**2 + y**2


@dataclass(frozen=True, kw_only=True)
class HyperbolicParaboloid(HeightField):
    """The saddle z = x² − y² over [−1, 1]²."""

    name: ClassVar[str] = "hyperbolic-paraboloid"
    default_resolution: ClassVar[int] = 50

    def height(self, x: Symbol, y: Symbol) -> Expr:
        return x**2 - y**2
