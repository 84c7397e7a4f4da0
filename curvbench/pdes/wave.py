from dataclasses import dataclass

from curvbench.pdes.base import Equation


@dataclass(frozen=True, kw_only=True)
class Wave(Equation):
    """∂²u/∂t² = Δu + f"""

    name = "wave"
    text = ("dt(dt(u)) = lap(u)",)
