from dataclasses import dataclass

from curvbench.pdes.base import Equation


@dataclass(frozen=True, kw_only=True)
class Heat(Equation):
    """∂u/∂t = Δu + f"""

    name = "heat"
    text = ("dt(u) = lap(u)",)
