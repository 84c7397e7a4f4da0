from dataclasses import dataclass
from types import MappingProxyType

from curvbench.pdes.base import Equation, require_exponent
from curvbench.pdes.named import USUAL_COEFFICIENT


@dataclass(frozen=True, kw_only=True)
class DoublePhase(Equation):
    """∂u/∂t = div((|∇u|^(p−2) + a |∇u|^(q−2)) ∇u) + f, with a(x, t) > 0"""

    name = "double-phase"
    text = ("dt(u) = div((norm(grad(u))^(p - 2) + a*norm(grad(u))^(q - 2))*grad(u))",)
    givens = MappingProxyType({"a": USUAL_COEFFICIENT})
    coefficient = "moving"

    p: float = 2.0
    q: float = 3.0

    def __post_init__(self) -> None:
        require_exponent("p", self.p)
        require_exponent("q", self.q)
