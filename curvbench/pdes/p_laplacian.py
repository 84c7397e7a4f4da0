from dataclasses import dataclass

from sympy import Expr

from curvbench.pdes.base import Equation, State, power_law, require_exponent


@dataclass(frozen=True, kw_only=True)
class PLaplacian(Equation):
    """∂u/∂t = div(|∇u|^(p−2) ∇u) + f"""

    name = "p-laplacian"

    p: float = 3.0

    def __post_init__(self) -> None:
        require_exponent("p", self.p)

    def conductivity(self, state: State) -> Expr:
        return power_law(state.slope, self.p)
