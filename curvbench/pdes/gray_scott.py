from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Self

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.limits import require_positive
from curvbench.pdes.base import Equation


@dataclass(frozen=True, kw_only=True)
class GrayScott(Equation):
    """∂u/∂t = DΔu − uv² + feed·(1 − u),  ∂v/∂t = ½DΔv + uv² − (feed + kill)·v

    The default rates grow stripes. By default D is area / 3000, so that a few fit on any surface.
    """

    name = "gray-scott"
    text = (
        "dt(u) = diffusivity*lap(u) - u*v^2 + feed*(1 - u)",
        "dt(v) = diffusivity/2*lap(v) + u*v^2 - (feed + kill)*v",
    )
    starts = MappingProxyType({"u": "random(0.5, 1)", "v": "(1 - u)/2"})
    natural_step = 1.0
    settling_steps = 10

    feed: float = 0.04
    kill: float = 0.06
    diffusivity: float | None = None

    def __post_init__(self) -> None:
        for option, value in vars(self).items():
            if value is not None:
                require_positive(option, value)

    def on_area(self, area: float) -> Self:
        return replace(self, diffusivity=self.diffusivity or area / 3000)

    def initial_state(self, noise: Floats) -> Floats:
        """Patches near (½, ¼) in the empty state (1, 0)."""
        patches = (1 + np.tanh(2 * noise[0])) / 2
        return np.stack([1 - patches / 2, patches * (0.25 + 0.1 * np.tanh(noise[1]))])
