"""sympy's expressions as lines of a compiled loop. No text of the user's reaches them."""

from collections.abc import Mapping, Sequence
from functools import reduce

import sympy
from sympy import Basic, Expr, Symbol

from curvbench.core.errors import CurvbenchError
from curvbench.solvers.kernels.functions import UNARY

MULTIPLIED = 16  # Up to this, a whole power is a product.


class Printer:
    """A number other than 0 and ±1 becomes k0, k1 and so on, which stand for `constants`."""

    def __init__(self, names: Mapping[Symbol, str]) -> None:
        self.names, self.constants = dict(names), list[float]()

    def assignments(self, targets: Sequence[str], expressions: Sequence[Expr]) -> list[str]:
        """What they have in common is computed once."""
        common, reduced = sympy.cse(expressions, sympy.numbered_symbols("common ", real=True))
        self.names |= {x: f"c{i}" for i, (x, _) in enumerate(common)}
        pairs = [*((self.names[x], y) for x, y in common), *zip(targets, reduced, strict=True)]
        return [f"{target} = {self.code(value)}" for target, value in pairs]

    def code(self, node: Basic) -> str:
        if node.is_Symbol:
            return self.names[node]
        if node.is_number or node in (sympy.true, sympy.false):
            if (value := float(node if node.is_number else bool(node))) in (0, 1, -1):
                return f"({value!r})"
            self.constants.append(value)
            return f"k{len(self.constants) - 1}"
        if isinstance(node, sympy.Piecewise):
            (*pieces, (otherwise, _)) = (list(map(self.code, piece)) for piece in node.args)
            return reduce(
                lambda rest, x: _call("select", x[1], x[0], rest), pieces[::-1], otherwise
            )
        parts = list(map(self.code, node.args))
        match node:
            case sympy.Add() | sympy.Mul() | sympy.And():
                return f"({(' + ' if node.is_Add else ' * ').join(parts)})"
            case sympy.Pow(exp=power) if (2 * power).is_Integer and abs(power) <= MULTIPLIED:
                factors = [parts[0]] * int(abs(power)) + [_call("sqrt", parts[0])] * (power.q - 1)
                return f"({'1.0 / ' * bool(power < 0)}({' * '.join(factors)}))"
            case sympy.Pow():
                return _call("power", *parts)
            case sympy.StrictLessThan() | sympy.StrictGreaterThan():
                return _call("less", self.code(node.lts), self.code(node.gts))
            case sympy.LessThan() | sympy.GreaterThan():
                return f"(1.0 - {_call('less', self.code(node.gts), self.code(node.lts))})"
            case sympy.Eq() | sympy.Ne():
                differs = f"({_call('less', *parts)} + {_call('less', *parts[::-1])})"
                return differs if isinstance(node, sympy.Ne) else f"(1.0 - {differs})"
            case sympy.Or():
                return _call("less", "0.0", " + ".join(parts))
            case sympy.Not():
                return f"(1.0 - {parts[0]})"
            case sympy.ITE():
                return _call("select", *parts)
            case sympy.Function() if type(node).__name__ in UNARY:
                return _call(type(node).__name__, *parts)
        raise CurvbenchError(
            f"The equation comes to hold {type(node).__name__}, which cannot be compiled. Keep "
            "what stands under abs, a root or a logarithm plainly real, or write it with where."
        )


def _call(function: str, *arguments: str) -> str:
    return f"{function}(({', '.join(arguments)},))"
