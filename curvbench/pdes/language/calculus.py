"""The operators that an equation may hold, as functions of sympy's expressions.

A vector has components along x, y and z. A field's gradient is three symbols of its own, and so is
the normal, so an expression is a plain function of what is known at one point of the surface.
"""

from collections.abc import Callable, Iterable
from inspect import signature
from typing import Any

from sympy import Dummy, Expr, Piecewise, Symbol, sqrt
from sympy import ImmutableMatrix as Vector

from curvbench.core.errors import CurvbenchError
from curvbench.symbolic.formulas import VECTOR, WHERE, Functions, is_vector

SPACE = {name: Symbol(name, real=True) for name in "xyz"}


def symbol(name: str) -> Symbol:
    return Symbol(name, real=True)


def components(name: str) -> list[str]:
    """No formula can spell these names."""
    return [f"{name} {axis}" for axis in SPACE]


def vector(name: str) -> Vector:
    return Vector([*map(symbol, components(name))])


def gradient_of(name: str) -> Vector:
    return vector(f"∇{name}")


def rate_of(name: str) -> str:
    return f"{name} t"


POSITION, NORMAL, ZERO = Vector([*SPACE.values()]), vector("the normal"), Vector([0, 0, 0])


def tangential(v: Vector) -> Vector:
    return v - NORMAL * NORMAL.dot(v)


def _taking(usage: str, kinds: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """`kinds` has a letter for each argument: s for a scalar, and v for a vector."""
    assert len(kinds) == len(signature(function).parameters)

    def checked(*arguments: Any) -> Any:
        if "".join("sv"[is_vector(x)] for x in arguments) != kinds:
            swap = "a vector stands where a scalar belongs, or a scalar where a vector does"
            cause = swap if len(arguments) == len(kinds) else "the arguments are too many or few"
            raise CurvbenchError(f"Write {usage}: {cause}.")
        return function(*arguments)

    return checked


def _where(condition: Any, *choices: Any) -> Any:
    if len(choices) != 2 or is_vector(choices[0]) != is_vector(choices[1]):
        raise CurvbenchError("Write where(CONDITION, A, B), with two scalars or two vectors.")
    if is_vector(choices[0]):
        return Vector([_where(condition, *pair) for pair in zip(*choices, strict=True)])
    return Piecewise((choices[0], condition), (choices[1], True))


class Point(Symbol):
    """A parameter that is a point of the surface. The plain symbol of its name is its distance."""


def _distance(*points: Any) -> Expr:
    if len(points) != 1 or not isinstance(points[0], Point):
        raise CurvbenchError("Write distance(site), with --param site=point.")
    return symbol(points[0].name)


def require_no_point(expression: Any) -> None:
    for point in expression.atoms(Point):
        raise CurvbenchError(f"{point} is a point of the surface. Write distance({point}).")


def coordinates(point: str) -> list[str]:
    """The names of its three numbers."""
    return [f"{point}_{axis}" for axis in SPACE]


CHOICES: Functions = {
    "distance": _distance,
    WHERE: _where,
    "min": _taking("min(SCALAR, SCALAR)", "ss", lambda a, b: _where(a < b, a, b)),
    "max": _taking("max(SCALAR, SCALAR)", "ss", lambda a, b: _where(a > b, a, b)),
}


class SymbolicCalculus:
    """Among these scalar fields. Each divergence becomes a symbol, which `fluxes` explains."""

    def __init__(self, fields: Iterable[str], unknowns: Iterable[str]) -> None:
        self.fields, self.fluxes = list(fields), dict[Symbol, Vector]()
        self._timed = {symbol(x): x for name in unknowns for x in (name, rate_of(name))}
        gradients = (x for name in self.fields for x in gradient_of(name))
        self.of_first_order = {*gradients, *NORMAL}
        self.varying = {*self.of_first_order, *POSITION, *map(symbol, self.fields)}

    @property
    def functions(self) -> Functions:
        return {
            **CHOICES,
            VECTOR: _taking("a vector as (X, Y, Z)", "sss", lambda x, y, z: Vector([x, y, z])),
            "grad": _taking("grad(SCALAR)", "s", self.grad),
            "div": _taking("div(VECTOR)", "v", self.div),
            "lap": _taking("lap(SCALAR)", "s", lambda u: self.div(self.grad(u))),
            "dot": _taking("dot(VECTOR, VECTOR)", "vv", lambda a, b: a.dot(b)),
            "cross": _taking("cross(VECTOR, VECTOR)", "vv", lambda a, b: a.cross(b)),
            "norm": _taking("norm(VECTOR)", "v", lambda a: sqrt(a.dot(a))),
            "dt": _taking("dt(FIELD)", "s", self.dt),
        }

    def grad(self, u: Expr) -> Vector:
        if u.free_symbols & {*self.of_first_order, *self.fluxes}:
            raise _too_high()
        in_space = Vector([u.diff(axis) for axis in POSITION])
        parts = (u.diff(symbol(name)) * gradient_of(name) for name in self.fields)
        return sum(parts, tangential(in_space))

    def div(self, flux: Vector) -> Expr:
        """Of its tangential part."""
        if flux.free_symbols & self.fluxes.keys():
            raise _too_high()
        self.fluxes[stand_in := Dummy("div", real=True)] = flux
        return stand_in

    def dt(self, u: Expr) -> Expr:
        if u not in self._timed:
            raise CurvbenchError(
                "dt takes a field, as in dt(u) or dt(dt(u)). Expand dt(a*u) as a*dt(u), and give "
                "a higher derivative a field of its own."
            )
        return symbol(rate_of(self._timed[u]))


def _too_high() -> CurvbenchError:
    return CurvbenchError(
        "It differentiates a derivative, n or a given vector other than by div. Give that part a "
        'field of its own: for lap(lap(u)), write lap(w) and add the equation "w = lap(u)".'
    )
