from dataclasses import dataclass
from typing import ClassVar

from sympy import Expr, Symbol, cos, exp, sin

from curvbench.manifolds.surfaces.base import HeightField, Interval


@dataclass(frozen=True, kw_only=True)
class Wrinkle(HeightField):
    """Hills and saddles: z = (x² + y²) cos x sin y exp(−(x² + y²)/10) over [−5, 5]²."""

    name: ClassVar[str] = "wrinkle"
    default_resolution: ClassVar[int] = 35

    def height(self, x: Symbol, y: Symbol) -> Expr:
        return (x**2 + y**2) * cos(x) * sin(y) * exp(-(x**2 + y**2) / 10)

    @property
    def domain(self) -> tuple[Interval, Interval]:
        return (-5.0, 5.0), (-5.0, 5.0)
