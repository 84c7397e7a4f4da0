"""What holds on a region: a field's value, or what enters through the boundary."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from sympy import Expr

from curvbench.core.errors import CurvbenchError, unknown
from curvbench.pdes.language.calculus import CHOICES, symbol
from curvbench.pdes.language.equations import split_at_equals
from curvbench.pdes.language.formula import SPACE
from curvbench.pdes.language.regions import Region
from curvbench.symbolic.formulas import parse_formulas, plain_name

FIXED, FLUX, CONVECTION = "--fixed", "--flux", "--convection"
EXAMPLES = {FIXED: "z < 0: u = 1", FLUX: "rim 2: u = 150", CONVECTION: "rim 2: u = 0.4, 293"}


def named(option: str, text: str, fields: Collection[str]) -> tuple[str, str]:
    """The two sides of NAME = FORMULA. With one field, its name may be left out."""
    *name, formula = split_at_equals(text)
    if len(name) > 1 or not (name or len(fields) == 1):
        raise CurvbenchError(
            f"Name one field in {option} {text[:80]!r}, as in {next(iter(fields))} = …"
        )
    return "".join(plain_name(name[0]).split()) if name else next(iter(fields)), formula


@dataclass(frozen=True, eq=False)
class Condition:
    """`value` is the field's own if it `is_fixed`, and else its flux's outward component."""

    label: str
    region: Region
    field: str
    value: Expr
    is_fixed: bool

    @classmethod
    def read(
        cls, option: str, text: str, fields: Collection[str], numbers: Mapping[str, Expr]
    ) -> Self:
        where, colon, what = text.partition(":")
        if not (colon and what.strip()):
            raise CurvbenchError(f'Write {option} as in "{EXAMPLES[option]}", not {text[:80]!r}.')
        field, formula = named(option, what, fields)
        if field not in fields:
            raise unknown("field", field, fields)
        variables = {**SPACE, **numbers} | {x: symbol(x) for x in fields if option != FIXED}
        *h, value = parse_formulas(formula, variables, 1 + (option == CONVECTION), CHOICES)
        value = h[0] * (value - symbol(field)) if h else value
        region = Region(option, where.strip(), numbers)
        return cls(f"{option} {text!r}", region, field, value, option == FIXED)
