"""A named equation in a user's own problem, with the options that change its terms."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from curvbench.core.errors import CurvbenchError
from curvbench.pdes import PHYSICS, make_equation, make_physics
from curvbench.pdes.base import Equation
from curvbench.pdes.custom import CustomEquation
from curvbench.pdes.language.calculus import SPACE, symbol
from curvbench.pdes.language.equations import System
from curvbench.pdes.language.formula import TIME
from curvbench.pdes.named import COEFFICIENT, SOURCE, Named
from curvbench.pdes.physics import Physics
from curvbench.symbolic.formulas import check_parameters, names_in


class Shorthand:
    """`area` is that of a typical shape, to which an equation fits its default lengths.

    The terms may hold the other given `fields`.
    """

    def __init__(
        self,
        ranges: Mapping[str, Sequence[float]],
        pde: str | Named = "heat",
        pde_args: Mapping[str, float] | None = None,
        conductivity: str | None = None,
        reaction: str | None = None,
        coefficient: str | None = None,
        source: str | None = None,
        area: float = 1.0,
        fields: Collection[str] = (),
    ) -> None:
        self.ranges, self.fields = ranges, fields
        if isinstance(pde, str):
            make = make_physics if pde in PHYSICS else partial(make_equation, area=area)
            pde = make(pde, pde_args)
        self.named: Named = pde
        if not self.named.text:
            raise CurvbenchError(
                f"{pde.name} is no system of scalar fields, so it comes with problems of its own. "
                "Leave out every formula and condition."
            )
        in_text = names_in(" + ".join(self.named.text).replace("=", "+"))
        if isinstance(self.named, Physics) and (unused := {*(pde_args or ())} - in_text):
            raise CurvbenchError(
                f"--pde-arg {min(unused)} only sets how the task's own fields are drawn. Here, "
                "state them with --coefficient, --source and --initial."
            )
        if conductivity is not None or reaction is not None:
            self.named = self._with_terms(conductivity, reaction)
        if coefficient is not None and COEFFICIENT not in self.named.givens:
            raise CurvbenchError(
                f"{pde.name} has no coefficient. Use --coefficient with a --conductivity or a "
                "--reaction that holds a."
            )
        stated = {SOURCE: ("--source", source), COEFFICIENT: ("--coefficient", coefficient)}
        # The option and the formula of each field that is given.
        self.givens = {
            name: (option, self.named.givens[name] if text is None else text)
            for name, (option, text) in stated.items()
            if text is not None or name in self.named.givens
        }

    def system(self, givens: Mapping[str, bool]) -> System:
        system = self.named.system(self.ranges, givens)
        if SOURCE in self.givens.keys() - self.named.givens.keys():
            if len(system.orders) > 1:
                raise CurvbenchError(
                    f"{self.named.name} has two fields, so --source could be that of either. Write "
                    f"it into one of these, each an --equation: {'; '.join(self.named.text)}."
                )
            forced = system.balances.pop()
            system.balances.append(replace(forced, source=forced.source + symbol(SOURCE)))
        return system

    def _with_terms(self, conductivity: str | None, reaction: str | None) -> Equation:
        if not isinstance(self.named, Equation):
            raise CurvbenchError(
                f"{self.named.name} takes no --conductivity or --reaction. Change its terms in an "
                f"--equation: {'; '.join(self.named.text)}."
            )
        check_parameters(self.ranges, ["u", "slope"])
        for option, text in {"--conductivity": conductivity, "--reaction": reaction}.items():
            if names_in(text) & {*SPACE, TIME}:
                raise CurvbenchError(
                    f"{option} cannot hold x, y, z or t. Write a for what varies in space, as in "
                    f'{option} "97*a" --coefficient "1 + z/100", or give the whole --equation.'
                )
        parameters = {name: symbol(name) for name in self.ranges}
        known = parameters | {name: symbol(name) for name in self.fields if name != COEFFICIENT}
        own = CustomEquation.from_formulas(self.named, conductivity, reaction, known)
        for end in 0, 1:
            kappa = own.kappa.subs({x: self.ranges[name][end] for name, x in parameters.items()})
            if kappa.is_negative:
                raise CurvbenchError(
                    f"The conductivity is {kappa.evalf(3)}, which makes the equation ill-posed. "
                    "Choose a positive --conductivity."
                )
        return own
