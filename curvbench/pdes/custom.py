from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sympy import Expr, sqrt

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.pdes.base import Equation, State
from curvbench.pdes.language.calculus import CHOICES, gradient_of, symbol
from curvbench.pdes.named import COEFFICIENT, USUAL_COEFFICIENT
from curvbench.symbolic.formulas import parse_formula


@dataclass(frozen=True, kw_only=True)
class CustomEquation(Equation):
    """A named equation whose κ or r is the user's own formula."""

    name = "custom"

    base: Equation
    kappa: Expr
    r: Expr

    def __post_init__(self) -> None:
        base, left = self.base, "dt(u)" if self.base.order == 1 else "dt(dt(u))"
        has_coefficient = self.kappa.has(State().a) or self.r.has(State().a)
        facts: dict[str, Any] = vars(self)  # Of other equations, these are the class's.
        facts |= {"natural_step": base.natural_step, "settling_steps": base.settling_steps}
        facts["text"] = (f"{left} = div(kappa*grad(u)) + r",)
        if has_coefficient:
            facts["coefficient"] = base.coefficient or "static"
            facts["givens"] = {COEFFICIENT: USUAL_COEFFICIENT}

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
        (kappa,), (r,), own = *base.terms(), CHOICES if parameters else {}
        if conductivity is not None:
            kappa = parse_formula(conductivity, {"u": u, "slope": slope, "a": a, **parameters}, own)
        if reaction is not None:
            r = parse_formula(reaction, {"u": u, "a": a, **parameters}, own)
        return cls(base=base, kappa=kappa, r=r)

    @property
    def definitions(self) -> dict[str, Expr]:
        (_, _, slope, a), gradient = State(), gradient_of("u")
        spelt = {slope: sqrt(gradient.dot(gradient)), a: symbol(COEFFICIENT)}
        return {"kappa": self.kappa.xreplace(spelt), "r": self.r.xreplace(spelt)}

    def terms(self) -> tuple[Sequence[Expr], Sequence[Expr]]:
        return [self.kappa], [self.r]

    def initial_state(self, noise: Floats) -> Floats:
        return self.base.initial_state(noise)
