"""A formula in position, time, the problem's parameters and perhaps random fields."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from sympy import Dummy, Expr, Symbol
from sympy.core.relational import Relational

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.pdes.language.calculus import CHOICES, SPACE, require_no_point, symbol
from curvbench.symbolic.formulas import (
    CONSTANTS,
    FUNCTIONS,
    WHERE,
    names_in,
    parse_formula,
)
from curvbench.symbolic.numeric import ArrayFunction, has_pole, vectorize

TIME, RANDOM = "t", "random"

# The parameters that vary, and the time. Each is one value, or one for each sample.
Numbers = Mapping[str, Floats | float]


class Formula:
    """`variables` has a symbol for each name that it may hold, beside x, y and z.

    Each `random(LOW, HIGH)` is LOW + (HIGH − LOW) times a noise of its own, between 0 and 1.
    """

    is_equality = False  # whether it is the gap of a comparison by == or !=

    def __init__(self, option: str, text: str, variables: Mapping[str, Expr]) -> None:
        self.option, self.text = option, text
        self.wavelengths: list[float | None] = []  # the shortest in each noise, if it is given
        self.noises: list[Symbol] = []
        try:
            self.expression = parse_formula(
                text, {**SPACE, **variables}, {**CHOICES, RANDOM: self._random}
            )
        except CurvbenchError as error:
            raise CurvbenchError(f"{error}{_remedy(option, text, variables)}") from None
        require_no_point(self.expression)
        self._name()

    @classmethod
    def of(cls, expression: Expr, option: str = "The term") -> Self:
        """A part of an equation or of a formula, without noise."""
        part = cls(option, "0", {})
        part.expression, part.text = expression, str(expression)
        part._name()
        return part

    def _name(self) -> None:
        self.names = sorted(
            map(str, self.expression.free_symbols - {*SPACE.values(), *self.noises})
        )
        self._arguments = [*SPACE.values(), *map(symbol, self.names), *self.noises]

    def __str__(self) -> str:
        return f"{self.option} {self.text!r}"

    @property
    def moves(self) -> bool:
        return TIME in self.names

    @cached_property
    def is_noise(self) -> bool:
        """Whether it says nothing of where the field is large."""
        return self.expression.free_symbols <= {*self.noises}

    @cached_property
    def jumps(self) -> list[Relational]:
        """Its comparisons that divide the surface in the same way at all times."""
        others = *self.noises, symbol(TIME)
        found = (x for x in self.expression.atoms(Relational) if not x.has(*others))
        return sorted(found, key=str)

    def __call__(
        self,
        points: Floats,
        numbers: Numbers,
        noises: Sequence[Floats] = (),
        sides: Sequence[Floats] = (),
    ) -> Floats:
        """(point, sample). Without `noises`, each random field is at the middle of its range.

        `sides` says whether each of the `jumps` holds, which a point on it leaves open.
        """
        function = self._sided if sides else self._function
        values = function(*self._values(points, numbers, noises), *sides)[0]
        if not np.isfinite(values).all():
            raise self._not_finite(numbers)
        return values

    def require_no_pole(self, points: Floats, numbers: Numbers) -> None:
        if has_pole(self._arguments, self.expression, *self._values(points, numbers, ())):
            raise self._not_finite(numbers)

    def _values(self, points: Floats, numbers: Numbers, noises: Sequence[Floats]) -> list:
        noise = noises or [np.array(0.5)] * len(self.noises)
        return [*points.T[..., None], *(numbers[name] for name in self.names), *noise]

    @cached_property
    def _function(self) -> ArrayFunction:
        return vectorize(self._arguments, [self.expression])

    @cached_property
    def _sided(self) -> ArrayFunction:
        sides = {jump: Dummy() for jump in self.jumps}
        sided = self.expression.xreplace({jump: side > 0 for jump, side in sides.items()})
        return vectorize([*self._arguments, *sides.values()], [sided])

    def _not_finite(self, numbers: Numbers) -> CurvbenchError:
        return CurvbenchError(
            f"{self} is not finite everywhere{drawn(self.names, numbers)}. Keep denominators, "
            "roots and logarithms away from zero."
        )

    def _random(self, *arguments: Expr) -> Expr:
        if len(arguments) not in (2, 3):
            raise CurvbenchError("Write random(LOW, HIGH), or random(LOW, HIGH, WAVELENGTH).")
        low, high, *lengths = arguments
        if not all(length.is_number and length > 0 for length in lengths):
            raise CurvbenchError("The wavelength of random must be a positive number.")
        if (high - low).is_nonpositive:
            raise CurvbenchError("random(LOW, HIGH) needs LOW < HIGH.")
        self.wavelengths.append(float(lengths[0]) if lengths else None)
        self.noises.append(Symbol(f"noise {len(self.noises)}", real=True))
        return low + (high - low) * self.noises[-1]


def _remedy(option: str, text: str, variables: Mapping[str, Expr]) -> str:
    """For what an engineer may well write, but a formula cannot hold."""
    if re.search(r"\.(npy|csv|pvd|vt[a-z])\b", text, re.IGNORECASE):
        return (
            f" {option} takes no file here. Name a field of the --mesh, or give random(LOW, HIGH) "
            "and give the file to `curvbench predict`."
        )
    if re.search("[<>]|heaviside", text, re.IGNORECASE) and WHERE not in text:
        return " For a step, use where(z > 50, 1, 0), or more smoothly (1 + tanh(z - 50))/2."
    called = re.findall(r"(\w+)\s*\(", text)
    others = names_in(text) - {
        *SPACE,
        *variables,
        *CONSTANTS,
        *FUNCTIONS,
        *called,
        "and",
        "or",
        "not",
    }
    if "u" in others:
        return " A term in u belongs in --reaction or the --equation, or else in --convection."
    return (
        f" If {min(others)} is a parameter, add --param {min(others)}=LOW:HIGH." if others else ""
    )


def drawn(names: Sequence[str], numbers: Numbers) -> str:
    """For messages: the values of these numbers, as in ", with q = 2"."""
    spans = {name: sorted({np.min(numbers[name]), np.max(numbers[name])}) for name in names}
    told = [f"{name} = {' to '.join(f'{x:.4g}' for x in span)}" for name, span in spans.items()]
    return f", with {' and '.join(told)}" if told else ""
