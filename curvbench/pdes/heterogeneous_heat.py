from dataclasses import dataclass
from types import MappingProxyType

from curvbench.pdes.base import Equation
from curvbench.pdes.named import USUAL_COEFFICIENT


@dataclass(frozen=True, kw_only=True)
class HeterogeneousHeat(Equation):
    """∂u/∂t = div(a∇u) + f, with a(x) > 0"""

    name = "heterogeneous-heat"
    text = ("dt(u) = div(a*grad(u))",)
    givens = MappingProxyType({"a": USUAL_COEFFICIENT})
    coefficient = "static"
