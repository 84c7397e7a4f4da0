from dataclasses import dataclass

from sympy import Expr

from curvbench.pdes.base import Equation, State


@dataclass(frozen=True, kw_only=True)
class HeterogeneousHeat(Equation):
    """∂u/∂t = div(a∇u) + f, with a(x) > 0"""

    name = "heterogeneous-heat"
    coefficient = "static"

    def conductivity(self, state: State) -> Expr:
        return state.a
