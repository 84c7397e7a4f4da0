from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from sympy import Expr, Symbol, cos, symbols

from curvbench.manifolds.surfaces.base import HeightField, Interval

RIDGES = 6
_SYMBOLS = symbols(f"height:{RIDGES} kx:{RIDGES} ky:{RIDGES} phase:{RIDGES}", real=True)


@dataclass(frozen=True, kw_only=True)
class RandomShape(HeightField):
    """A family of hills and saddles: z = Σ hⱼ cos(kⱼ·(x, y) + φⱼ) over [−5, 5]², six terms."""

    name: ClassVar[str] = "shapes"
    default_resolution: ClassVar[int] = 35

    values: tuple[float, ...] = (0.0,) * len(_SYMBOLS)

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        """|k| from 0.5 to 1.5, and a root-mean-square slope from 0.6 to 1.4."""
        wavenumbers = rng.uniform(0.5, 1.5, RIDGES)
        directions, phases = rng.uniform(0, 2 * np.pi, (2, RIDGES))
        slopes = rng.normal(size=RIDGES)
        slopes *= rng.uniform(0.6, 1.4) * np.sqrt(2) / np.linalg.norm(slopes)
        kx, ky = wavenumbers * np.cos(directions), wavenumbers * np.sin(directions)
        return cls(values=tuple(np.concatenate([slopes / wavenumbers, kx, ky, phases])))

    def height(self, x: Symbol, y: Symbol) -> Expr:
        ridges = (_SYMBOLS[j::RIDGES] for j in range(RIDGES))
        return sum(height * cos(kx * x + ky * y + phase) for height, kx, ky, phase in ridges)

    @property
    def parameters(self) -> dict[Symbol, float]:
        return dict(zip(_SYMBOLS, self.values, strict=True))

    @property
    def domain(self) -> tuple[Interval, Interval]:
        return (-5.0, 5.0), (-5.0, 5.0)
