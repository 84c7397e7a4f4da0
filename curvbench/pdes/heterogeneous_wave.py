from dataclasses import dataclass

from curvbench.pdes.heterogeneous_heat import HeterogeneousHeat


@dataclass(frozen=True, kw_only=True)
class HeterogeneousWave(HeterogeneousHeat):
    """∂²u/∂t² = div(a∇u) + f, with a(x) > 0"""

    name = "heterogeneous-wave"
    text = ("dt(dt(u)) = div(a*grad(u))",)
