"""An equation with a name is text in the language, and some constants."""

from collections.abc import Collection, Mapping
from typing import ClassVar

from sympy import Expr, Float, S

from curvbench.pdes.language.equations import System

SOURCE, COEFFICIENT = "f", "a"  # as datasets name them
USUAL_FIELD, USUAL_COEFFICIENT = "random(-1, 1)", "exp(random(-1, 1))"


class Named:
    """Subclasses are frozen dataclasses, whose fields are the constants that `--pde-arg` sets."""

    name: ClassVar[str]
    text: ClassVar[
        tuple[str, ...]
    ] = ()  # Only an equation with a vector unknown or a flow has none.
    # In a user's own problem, unless that says otherwise: the given fields, and the starts.
    givens: ClassVar[Mapping[str, str]] = {}
    starts: ClassVar[Mapping[str, str]] = {}
    # An equation with dynamics of its own runs unforced by default, with this time step.
    natural_step: ClassVar[float | None] = None

    @property
    def definitions(self) -> dict[str, Expr]:
        """Of the names in the text."""
        return {name: Float(1 if x is None else x, 17) for name, x in vars(self).items()}

    def system(
        self, parameters: Collection[str] = (), givens: Mapping[str, bool] | None = None
    ) -> System:
        """Any given field of its own that `givens` leaves out is zero."""
        givens = dict.fromkeys(self.givens, False) if givens is None else givens
        absent = dict.fromkeys(self.givens.keys() - givens.keys(), S.Zero)
        return System(self.text, parameters, givens, self.definitions | absent)
