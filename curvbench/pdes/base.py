"""The one-step equations ∂ₜᵏu = div(κ∇u) + r + f, whose sources and solvers need only κ and r."""

from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar, Literal, NamedTuple, Self

from sympy import Expr, S, Symbol, expand_mul

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.pdes.language.calculus import gradient_of, symbol
from curvbench.pdes.language.equations import System
from curvbench.pdes.named import COEFFICIENT, Named


class State(NamedTuple):
    """What κ and r may depend on."""

    u: Symbol = Symbol("u", real=True)
    v: Symbol = Symbol("v", real=True)  # the second field, where there is one
    slope: Symbol = Symbol("slope", nonnegative=True)  # |∇u|; in v's equation, |∇v|
    a: Symbol = Symbol("a", positive=True)


class Equation(Named):
    """An equation ∂ₜᵏu = div(κ∇u) + r + f. Its options, such as `p`, are attributes too.

    Attributes:
        name: Its name, as `--pde` takes it.
        order: The order k of the time derivative.
        fields: The names of its unknown fields.
        coefficient: Whether its input a is "static" or "moving", or None if it has no such input.
    """

    coefficient: ClassVar[Literal["static", "moving"] | None] = None
    settling_steps: ClassVar[int] = 3  # simulated and discarded, while the start's transient dies

    @property
    def order(self) -> int:
        return max(_system(self).orders.values())

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(_system(self).orders)

    def initial_state(self, noise: Floats) -> Floats:
        """The state that an unforced run starts from, given unit noise (field, …)."""
        return noise

    def on_area(self, area: float) -> Self:
        """This equation, with defaults that are lengths fitted to a surface of this area."""
        return self

    def terms(self) -> tuple[Sequence[Expr], Sequence[Expr]]:
        """κ and r, each with a SymPy expression in u, v, `slope` (|∇u|) and a for every field."""
        return _terms(self)


@lru_cache(256)
def _system(equation: Equation) -> System:
    return equation.system()


@lru_cache(256)
def _terms(equation: Equation) -> tuple[Sequence[Expr], Sequence[Expr]]:
    system, (_, _, slope, a), terms = _system(equation), State(), []
    balances = {one.field: one for one in system.balances}
    for name in system.orders:
        one = balances[system.forced(name)]
        uphill = dict(zip(gradient_of(name), (slope, S.Zero, S.Zero), strict=True))
        uphill[symbol(COEFFICIENT)] = a
        terms.append(
            (expand_mul(one.flux[0].xreplace(uphill) / slope), one.source.xreplace(uphill))
        )
    kappa, reaction = zip(*terms, strict=True)
    return kappa, reaction


def require_exponent(name: str, value: float) -> None:
    if not 2 <= value <= 10:
        raise CurvbenchError(
            f"The exponent {name} must be from 2 to 10, not {value:g}. "
            "Below 2 the source is infinite wherever ∇u = 0."
        )
