"""What is kept of a solution beside its frames: NAME = first(CONDITION), and the like."""

import re
from dataclasses import dataclass
from typing import Self

import sympy
from sympy import Expr

from curvbench.core.errors import CurvbenchError
from curvbench.pdes.language.equations import System
from curvbench.symbolic.formulas import plain_name

RECORD = re.compile(r"\s*([^=\s]+)\s*=\s*(first|last|max|min|integral)\s*\((.+)\)\s*", re.DOTALL)
INTEGRAL, TIMES = "integral", ("first", "last")


@dataclass(frozen=True)
class Record:
    """For `first` and `last`, the `expression` is a condition."""

    name: str
    kind: str
    expression: Expr

    @classmethod
    def read(cls, text: str, system: System) -> Self:
        if not (found := RECORD.fullmatch(text)):
            raise CurvbenchError(
                'Write --record as in "at = first(v > 0.8)", or with last(CONDITION), '
                f"max(FORMULA), min(FORMULA) or integral(FORMULA), not {text[:80]!r}."
            )
        name, kind, inside = found.groups()
        expression = system.scalar(f"where({inside}, 1, 0)" if kind in TIMES else inside)
        if kind in TIMES:
            if not isinstance(expression, sympy.Piecewise):
                raise CurvbenchError(f"The condition of --record {text[:80]!r} never changes.")
            (holds, condition), _ = expression.args
            expression = condition if holds else ~condition
        if kind != INTEGRAL and any(
            str(x)[0] == "∇" or "normal" in str(x).split() for x in expression.free_symbols
        ):
            raise CurvbenchError(
                f"In --record {text[:80]!r}, only an integral may hold grad, n or a vector. "
                'Give that part a field of its own, as in --equation "w = norm(grad(u))".'
            )
        return cls(plain_name(name), kind, expression)
