"""From sympy expressions to functions of arrays."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from sympy import DiracDelta, Expr, Pow, S, Symbol, cos, lambdify, tan

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError

ArrayFunction = Callable[..., list[Floats]]


def vectorize(arguments: Sequence[Symbol], expressions: Sequence[Expr]) -> ArrayFunction:
    """A function that returns each expression as a float array of its arguments' joint shape.

    Where an expression is undefined or not real, its value is not finite; callers check.
    """
    expressions = [S.One * expression for expression in expressions]
    if any(expression.has(DiracDelta) for expression in expressions):
        raise CurvbenchError(
            "A formula has a kink, as abs has, so it cannot be differentiated twice. "
            "Smooth it, as in sqrt(x^2 + 0.01)."
        )
    # The name "numpy" would import all of numpy's submodules, which takes longer than the work.
    function = lambdify(arguments, expressions, [np], cse=True, dummify=True, docstring_limit=0)

    def evaluate(*values: Any) -> list[Floats]:
        arrays = [np.asarray(value, dtype=float) for value in values]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        with np.errstate(all="ignore"):
            return [np.broadcast_to(_real(result), shape) for result in function(*arrays)]

    return evaluate


def has_pole(arguments: Sequence[Symbol], expression: Expr, *values: Any) -> bool:
    """Whether a denominator changes sign over these points, and so is zero somewhere between."""
    denominators = _denominators(tuple(arguments), expression)(*values)
    return any(denominator.min() < 0 < denominator.max() for denominator in denominators)


@cache
def _denominators(arguments: tuple[Symbol, ...], expression: Expr) -> ArrayFunction:
    bases = [power.base for power in expression.atoms(Pow) if power.exp.is_negative]
    return vectorize(arguments, bases + [cos(call.args[0]) for call in expression.atoms(tan)])


def _real(values: Any) -> Floats:
    if np.iscomplexobj(values):
        return np.where(np.imag(values) == 0, np.real(values), np.nan)
    return np.asarray(values, dtype=float)
