from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from sympy import Expr

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.pdes.base import Equation, State
from curvbench.symbolic.formulas import parse_formula


@dataclass(frozen=True, kw_only=True)
class CustomEquation(Equation):
    """A named equation whose κ or r is the user's own formula."""

    name = "custom"

    base: Equation
    order: int
    coefficient: Literal["static", "moving"] | None
    natural_step: float | None
    settling_steps: int
    kappa: Expr
    r: Expr

    @classmethod
    def from_formulas(
        cls,
        base: Equation,
        conductivity: str | None,
        reaction: str | None,
        parameters: Mapping[str, Expr] = {},
    ) -> Self:
        if len(base.fields) > 1:
            raise CurvbenchError(f"{base.name} has two fields; a formula can state only one.")
        u, _, slope, a = State()
        (kappa,), (r,) = base.terms()
        if conductivity is not None:
            kappa = parse_formula(conductivity, {"u": u, "slope": slope, "a": a, **parameters})
        if reaction is not None:
            r = parse_formula(reaction, {"u": u, "a": a, **parameters})
        coefficient = (base.coefficient or "static") if kappa.has(a) or r.has(a) else None
        return cls(
            base=base,
            natural_step=base.natural_step,
            settling_steps=base.settling_steps,
            order=base.order,
            coefficient=coefficient,
            kappa=kappa,
            r=r,
        )

    def conductivity(self, state: State) -> Expr:
        return self.kappa

    def reaction(self, state: State) -> Expr:
        return self.r

    def initial_state(self, noise: Floats) -> Floats:
        return self.base.initial_state(noise)
