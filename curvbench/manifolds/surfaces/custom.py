"""Surfaces from the user's own formulas."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from sympy import Expr, Matrix, Symbol

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.surfaces.base import CHART, Interval, ParametricSurface
from curvbench.symbolic.formulas import parse_formula, parse_formulas, parse_interval
from curvbench.symbolic.numeric import has_pole, vectorize

DEFAULT_DOMAIN = "-1:1"


@dataclass(frozen=True, kw_only=True)
class CustomSurface(ParametricSurface):
    """Opposite sides of the domain are joined wherever the chart takes them to the same curve."""

    name: ClassVar[str] = "custom"
    default_resolution: ClassVar[int] = 40

    position: tuple[Expr, ...]
    rectangle: tuple[Interval, Interval]

    @classmethod
    def from_height(cls, height: str, domain: str | None) -> Self:
        z = parse_formula(height, dict(zip("xy", CHART, strict=True)))
        return cls(position=(*CHART, z), rectangle=_parse_rectangle(domain))

    @classmethod
    def from_chart(cls, chart: str, domain: str | None) -> Self:
        position = parse_formulas(chart, dict(zip("uv", CHART, strict=True)), count=3)
        return cls(position=tuple(position), rectangle=_parse_rectangle(domain))

    def embed(self, p: Symbol, q: Symbol) -> Matrix:
        return Matrix(self.position).xreplace(dict(zip(CHART, (p, q), strict=True)))

    @property
    def domain(self) -> tuple[Interval, Interval]:
        return self.rectangle

    def __post_init__(self) -> None:
        if any(has_pole(CHART, entry, *self._probe_grid()) for entry in self.position):
            raise CurvbenchError(
                "The surface's formula is not finite: a denominator is zero within the --domain."
            )

    def _probe_grid(self) -> Sequence[Floats]:
        return np.meshgrid(*(np.linspace(*side, 38) for side in self.rectangle), indexing="ij")

    @cached_property
    def periodic(self) -> tuple[bool, bool]:
        positions = np.stack(vectorize(CHART, self.position)(*self._probe_grid()), axis=-1)
        tolerance = 1e-5 * np.ptp(positions, axis=(0, 1)).max()  # allows 6.28319 for 2π
        first, second = (
            bool(np.abs(sides[0] - sides[-1]).max() < tolerance)
            for sides in (positions, positions.swapaxes(0, 1))
        )
        return first, second


def _parse_rectangle(domain: str | None) -> tuple[Interval, Interval]:
    sides = [parse_interval(side) for side in (domain or DEFAULT_DOMAIN).split(",")]
    if len(sides) > 2 or any(low >= high for low, high in sides):
        raise CurvbenchError(
            f"Write --domain as LOW:HIGH,LOW:HIGH with each LOW below its HIGH, not {domain!r}."
        )
    return sides[0], sides[-1]
