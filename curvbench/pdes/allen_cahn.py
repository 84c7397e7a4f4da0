from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.limits import require_positive
from curvbench.pdes.base import Equation


@dataclass(frozen=True, kw_only=True)
class AllenCahn(Equation):
    """∂u/∂t = DΔu + u − u³

    Two phases, u = ±1, whose borders shorten. By default D is area / 400, so that a border is
    as wide, relative to the surface, on every surface.
    """

    name = "allen-cahn"
    text = ("dt(u) = diffusivity*lap(u) + u - u^3",)
    natural_step = 0.1
    settling_steps = 10

    diffusivity: float | None = None

    def __post_init__(self) -> None:
        if self.diffusivity is not None:
            require_positive("diffusivity", self.diffusivity)

    def on_area(self, area: float) -> Self:
        return replace(self, diffusivity=self.diffusivity or area / 400)

    def initial_state(self, noise: Floats) -> Floats:
        return np.tanh(noise)
