"""sympy's expressions as lines of a compiled loop. No text of the user's reaches them."""

from collections.abc import Mapping, Sequence
from functools import reduce

import sympy
from sympy import Basic, Expr, Symbol

from curvbench.core.errors import CurvbenchError
from curvbench.solvers.kernels.functions import UNARY

MULTIPLIED = 16  # Up to this, a whole power is a product.


def assignments(
    targets: Sequence[str], expressions: Sequence[Expr], names: Mapping[Symbol, str]
) -> list[str]:
    """What they have in common is computed once."""
    common, reduced = sympy.cse(expressions, sympy.numbered_symbols("common ", real=True))
    names = {**names, **{x: f"c{i}" for i, (x, _) in enumerate(common)}}
    pairs = [*((names[x], value) for x, value in common), *zip(targets, reduced, strict=True)]
    return [f"{target} = {_code(value, names)}" for target, value in pairs]


def _code(node: Basic, names: Mapping[Symbol, str]) -> str:
    def call(function: str, *arguments: str) -> str:
        return f"{function}(({', '.join(arguments)},))"

    if node.is_Symbol:
        return names[node]
    if node.is_number or node in (sympy.true, sympy.false):
        return f"({float(node if node.is_number else bool(node))!r})"
    if isinstance(node, sympy.Piecewise):
        (*pieces, (otherwise, _)) = ([_code(x, names) for x in piece] for piece in node.args)
        return reduce(lambda rest, x: call("select", x[1], x[0], rest), pieces[::-1], otherwise)
    parts = [_code(argument, names) for argument in node.args]
    match node:
        case sympy.Add() | sympy.Mul() | sympy.And():
            return f"({(' + ' if node.is_Add else ' * ').join(parts)})"
        case sympy.Pow(exp=power) if (2 * power).is_Integer and abs(power) <= MULTIPLIED:
            factors = [parts[0]] * int(abs(power)) + [call("sqrt", parts[0])] * (power.q - 1)
            return f"({'1.0 / ' * bool(power < 0)}({' * '.join(factors)}))"
        case sympy.Pow():
            return call("power", *parts)
        case sympy.StrictLessThan() | sympy.StrictGreaterThan():
            return call("less", _code(node.lts, names), _code(node.gts, names))
        case sympy.LessThan() | sympy.GreaterThan():
            return f"(1.0 - {call('less', _code(node.gts, names), _code(node.lts, names))})"
        case sympy.Or():
            return call("less", "0.0", " + ".join(parts))
        case sympy.Not():
            return f"(1.0 - {parts[0]})"
        case sympy.ITE():
            return call("select", *parts)
        case sympy.Function() if type(node).__name__ in UNARY:
            return call(type(node).__name__, *parts)
    raise CurvbenchError(
        f"The equation comes to hold {type(node).__name__}, which cannot be compiled. Keep what "
        "stands under abs, a root or a logarithm plainly real, or write that part with where."
    )
