"""What holds on a region: a field's value, or what enters through the boundary."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from sympy import Expr, S

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError, unknown
from curvbench.pdes.language.calculus import symbol
from curvbench.pdes.language.equations import split_at_equals
from curvbench.pdes.language.formula import Formula
from curvbench.pdes.language.regions import Region
from curvbench.symbolic.formulas import plain_name, split_formulas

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

    option: str
    label: str
    region: Region
    field: str
    value: Expr
    transfer: Expr = S.Zero  # h, in a convection

    @classmethod
    def read(
        cls,
        option: str,
        text: str,
        fields: Collection[str],
        numbers: Mapping[str, Expr],
        givens: Mapping[str, Expr],
    ) -> Self:
        """A region may hold the `numbers`, and a value the `givens` too."""
        where, colon, what = text.partition(":")
        field, formulas = named(option, what, fields) if colon and what.strip() else ("", "")
        if not formulas or len(parts := split_formulas(formulas)) != 1 + (option == CONVECTION):
            raise CurvbenchError(
                f'Write {option} as in "{EXAMPLES[option]}", not {text[:80]!r}. Decimals take a '
                "point."
            )
        if field not in fields:
            raise unknown("field", field, fields)
        variables = {**numbers, **givens} | {x: symbol(x) for x in fields if option != FIXED}
        read, label = [Formula(option, x, variables) for x in parts], f"{option} {text!r}"
        if any(formula.wavelengths for formula in read):
            raise CurvbenchError(f"{label} cannot hold random. Vary it with a --param.")
        *h, value = (formula.expression for formula in read)
        value = h[0] * (value - symbol(field)) if h else value
        return cls(option, label, Region(option, where.strip(), numbers), field, value, *h)

    @property
    def is_fixed(self) -> bool:
        return self.option == FIXED

    def may_overlap(self, other: Self) -> bool:
        """A flux of zero is what a boundary has anyway, and so adds nothing to convection."""
        kinds = {one.option: one for one in (self, other)}
        if kinds.keys() == {FLUX, CONVECTION} and kinds[FLUX].value == 0:
            return True
        return self.field != other.field or kinds.keys() == {FIXED}

    def require_transfer(self, h: Floats) -> None:
        if (h < 0).any():
            raise CurvbenchError(
                f"In {self.label}, h falls to {h.min():.3g}. It must not be negative."
            )
