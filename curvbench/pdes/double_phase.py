from dataclasses import dataclass

from sympy import Expr

from curvbench.pdes.base import Equation, State, power_law, require_exponent


@dataclass(frozen=True, kw_only=True)
class DoublePhase(Equation):
    """∂u/∂t = div((|∇u|^(p−2) + a |∇u|^(q−2)) ∇u) + f, with a(x, t) > 0"""

    name = "double-phase"
    coefficient = "moving"

    p: float = 2.0
    q: float = 3.0

    def __post_init__(self) -> None:
        require_exponent("p", self.p)
        require_exponent("q", self.q)

    def conductivity(self, state: State) -> Expr:
        return power_law(state.slope, self.p) + state.a * power_law(state.slope, self.q)
