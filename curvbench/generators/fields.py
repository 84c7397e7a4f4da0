"""Smooth fields of space and time, with exact derivatives."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np
from sympy import Expr, Symbol

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.symbolic.formulas import parse_formula
from curvbench.symbolic.numeric import ArrayFunction, has_pole, vectorize
from curvbench.symbolic.waves import History, Jet

COORDINATES = ("x", "y", "z", "t")


class SmoothField(Protocol):
    def at(self, positions: Floats) -> History: ...

    def jet(self, positions: Floats, times: Floats) -> Jet: ...


@dataclass(frozen=True, eq=False)
class LogNormal:
    """exp(g/2): a positive field, mostly within a factor of e of 1."""

    g: SmoothField

    def at(self, positions: Floats) -> History:
        g = self.g.at(positions)
        return lambda times: np.exp(g(times) / 2)

    def jet(self, positions: Floats, times: Floats) -> Jet:
        g = self.g.jet(positions, times)
        value = np.exp(g.value / 2)
        hessian = g.hessian / 2 + g.gradient[:, None] * g.gradient / 4
        rates = np.stack([g.rates[0] / 2, g.rates[1] / 2 + g.rates[0] ** 2 / 4])
        return Jet(value, value * g.gradient / 2, value * hessian, value * rates)


@dataclass(frozen=True, eq=False)
class FormulaField:
    """The user's formula in x, y, z, t and some parameters, checked wherever it is evaluated."""

    text: str
    parameters: Mapping[str, float]
    positive: bool = False

    def at(self, positions: Floats) -> History:
        return lambda times: self._rows(positions, times, derivatives=False)[0]

    def jet(self, positions: Floats, times: Floats) -> Jet:
        return Jet.from_rows(self._rows(positions, times, derivatives=True))

    def _rows(self, positions: Floats, times: Floats, derivatives: bool) -> Floats:
        variables, formula = parse_field(self.text, tuple(self.parameters))
        arguments = (*positions.T, times[:, None], *self.parameters.values())
        rows = np.stack(_compile(variables, formula, derivatives)(*arguments))
        drawn = "".join(f", with {name} = {value:.4g}" for name, value in self.parameters.items())
        if not np.isfinite(rows).all() or has_pole(variables, formula, *arguments):
            raise CurvbenchError(
                f"The formula {self.text!r} or one of its derivatives is not finite everywhere on "
                f"the surface{drawn}. Keep denominators, roots and logarithms away from zero."
            )
        if self.positive and rows[0].min() <= 0:
            raise CurvbenchError(
                f"The coefficient must be positive, but {self.text!r} falls to "
                f"{rows[0].min():.3g} on the surface{drawn}. Add a constant to it."
            )
        return rows


@cache
def parse_field(text: str, parameters: tuple[str, ...]) -> tuple[tuple[Symbol, ...], Expr]:
    """The symbols x, y, z, t and the parameters, and the formula in them."""
    variables = {name: Symbol(name, real=True) for name in (*COORDINATES, *parameters)}
    return tuple(variables.values()), parse_formula(text, variables)


@cache
def _compile(variables: tuple[Symbol, ...], formula: Expr, derivatives: bool) -> ArrayFunction:
    rows = [formula]
    if derivatives:
        *space, t = variables[:4]
        gradient, rate = [formula.diff(i) for i in space], formula.diff(t)
        hessian = [gradient[min(i, j)].diff(space[max(i, j)]) for i in range(3) for j in range(3)]
        rows += [*gradient, *hessian, rate, rate.diff(t)]
    return vectorize(variables, rows)
