"""Equations with their starts, given fields, conditions and parameters."""

import json
import keyword
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Self

from sympy import Abs, Piecewise

from curvbench.core.errors import CurvbenchError, unknown
from curvbench.pdes.language.calculus import SPACE, components, rate_of, symbol
from curvbench.pdes.language.conditions import CONVECTION, FIXED, FLUX, Condition, named
from curvbench.pdes.language.equations import System, split_at_equals
from curvbench.pdes.language.formula import RANDOM, TIME, Formula
from curvbench.pdes.language.regions import RIMS
from curvbench.pdes.named import SOURCE, USUAL_FIELD
from curvbench.pdes.shorthand import Shorthand
from curvbench.symbolic.formulas import FUNCTIONS, check_parameters, split_formulas

MAX_CONDITIONS = 100
TAKEN = {*SPACE, TIME, RANDOM, "rim", RIMS, *FUNCTIONS}


class BoundaryValueProblem:
    """`generate`'s options. A dataset stores them as text, under its attribute `posed`.

    A row is a scalar field of the solver's: an unknown, a rate, a given field or one of its
    components, or a manufactured source.
    """

    def __init__(
        self,
        *,
        equation: Sequence[str] | None = None,
        initial: str | Sequence[str] | None = (),
        solution: Sequence[str] = (),
        given: Sequence[str] = (),
        fixed: Sequence[str] = (),
        flux: Sequence[str] = (),
        convection: Sequence[str] = (),
        steady: bool = False,
        params: Mapping[str, Sequence[float]] | None = None,
        is_symbolic: bool = False,
        **shorthand: Any,
    ) -> None:
        self.ranges, self.is_symbolic = dict(params or {}), is_symbolic
        # So they do in the datasets that were stored before there was such an option.
        self.regions_end_at_vertices = equation is None
        initial = [initial] if isinstance(initial, str) else initial or ()
        check_parameters(self.ranges, TAKEN)
        self._numbers = {name: symbol(name) for name in (*self.ranges, TIME)}
        self.shorthand = own = None if equation else Shorthand(self.ranges, **shorthand)
        if own and solution and shorthand.get("source") is None:  # It takes the usual one's place.
            own.givens.pop(SOURCE, None)
        stated = (
            [(x, [Formula(*pair, self._numbers)]) for x, pair in own.givens.items()] if own else []
        )
        self.givens = _by_name("--given", [*stated, *map(self._given, given)])
        kinds = {name: len(parts) > 1 for name, parts in self.givens.items()}
        self.system = own.system(kinds) if own else System(equation or (), self.ranges, kinds)
        if steady:
            self.system.settle()
        self.is_steady = not any(self.system.orders.values())
        self.is_manufactured, unknowns = bool(solution), self.system.orders
        self.sources = {
            self.system.forced(name): SOURCE
            if len(unknowns) == 1 and SOURCE not in self.givens
            else f"{SOURCE}_{name}"
            for name in (unknowns if solution else ())
        }
        self._check_names()
        options = {FIXED: fixed, FLUX: flux, CONVECTION: convection}
        if sum(map(len, options.values())) > MAX_CONDITIONS:
            raise CurvbenchError(f"There are more than the limit of {MAX_CONDITIONS} conditions.")
        self.conditions = [
            Condition.read(option, text, unknowns, self._numbers)
            for option, texts in options.items()
            for text in texts
        ]
        if solution and (initial or self.conditions):
            raise CurvbenchError(
                "A --solution is its own start and fixes the boundary, so it takes no --initial, "
                "--fixed, --flux or --convection."
            )
        forcing = {row: symbol(name) for row, name in self.sources.items()}
        self.balances = [
            replace(x, source=x.source + forcing.get(x.field, 0)) for x in self.system.balances
        ]
        self.starts, self.solutions = self._starts(initial), self._solutions(solution)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """The same object for the same settings, so that it is compiled once."""
        return _parsed(json.dumps(settings))

    @cached_property
    def state(self) -> dict[str, str]:
        """The row of each field that is predicted, by its name in a dataset."""
        orders = self.system.orders
        rates = {f"{x}_t": rate_of(x) for x in orders if orders[x] == 2}
        return {name: name for name in orders} | rates

    @cached_property
    def known(self) -> dict[str, Formula]:
        """The formula of each row that is given."""
        rows = (one for formulas in self.givens.values() for one in formulas)
        return dict(zip(self.system.given, rows, strict=True))

    @cached_property
    def fields(self) -> dict[str, Formula]:
        """Every formula that covers the surface, by its row."""
        return self.known | self.starts | self.solutions

    @cached_property
    def numbers(self) -> list[str]:
        """Those that a solver needs, and that are not the same throughout a dataset."""
        used = {str(x) for one in self.balances for x in one.free_symbols}
        used |= {str(x) for one in self.conditions for x in one.value.free_symbols}
        used |= {name for one in self.conditions for name in one.region.names}
        used |= {name for formula in self.known.values() for name in formula.names}
        return [name for name in (*self.drawn, TIME) if name in used]

    @property
    def stated(self) -> list[str]:
        """The inputs that need not be given: the fields that are not random, and t."""
        starts = {x: [self.starts[row]] for x, row in self.state.items() if row in self.starts}
        fields = (self.givens | starts).items()
        return [name for name, parts in fields if not any(x.wavelengths for x in parts)] + [TIME]

    @property
    def drawn(self) -> list[str]:
        return sorted(name for name, (low, high) in self.ranges.items() if low < high)

    @cached_property
    def constants(self) -> dict[str, float]:
        return {name: low for name, (low, high) in self.ranges.items() if low == high}

    @cached_property
    def has_moving_regions(self) -> bool:
        return any({*one.region.names} & {*self.drawn} for one in self.conditions)

    @property
    def rims(self) -> list[int]:
        """Those that a region names by number."""
        return sorted({number for one in self.conditions for number in one.region.rim_numbers})

    @property
    def varies(self) -> bool:
        """From one trajectory to the next, on one shape."""
        is_random = any(formula.wavelengths for formula in self.fields.values())
        return is_random or bool(self.drawn) or (self.is_manufactured and not self.solutions)

    def _formula(self, option: str, text: str, fields: Sequence[str] = ()) -> Formula:
        return Formula(option, text, self._numbers | {x: symbol(x) for x in fields})

    def _given(self, text: str) -> tuple[str, list[Formula]]:
        if len(sides := split_at_equals(text)) != 2:
            raise CurvbenchError(
                f'Write --given as in "a = 1 + z^2" or "b = (-y, x, 0)", not {text[:80]!r}.'
            )
        name, formula = named("--given", text, [sides[0]])
        inner = split_formulas(formula.removeprefix("(").removesuffix(")"))
        parts = inner if len(inner) == 3 else split_formulas(formula)
        return name, [
            self._formula("--given", x) for x in (parts if len(parts) == 3 else [formula])
        ]

    def _starts(self, texts: Sequence[str]) -> dict[str, Formula]:
        """Each may hold the given scalars, and the fields that were started before it."""
        orders = self.system.orders
        rows = self.state | {f"dt({x})": rate_of(x) for x in orders if f"{x}_t" in self.state}
        stated = [named("--initial", text, orders) for text in texts]
        for name in (name for name, _ in stated if name not in rows):
            raise unknown("field", name, rows)
        given = _by_name("--initial", [(rows[name], text) for name, text in stated])
        moving = (x.field for x in self.balances if not (x.is_constraint or self.is_manufactured))
        self.unstarted = [row for row in moving if row in orders and row not in given]
        usual = self.shorthand.named.starts if self.shorthand else {}
        given |= {row: usual.get(row, USUAL_FIELD) for row in self.unstarted}
        return {
            row: self._formula("--initial", text, [*self.known, *list(given)[:place]])
            for place, (row, text) in enumerate(given.items())
        }

    def _solutions(self, texts: Sequence[str]) -> dict[str, Formula]:
        """None where they are drawn."""
        if not texts or [text.strip() for text in texts] == [RANDOM]:
            return {}
        orders = self.system.orders
        given = _by_name("--solution", [named("--solution", text, orders) for text in texts])
        for name in given.keys() - orders.keys():
            raise unknown("field", name, orders)
        for name in orders.keys() - given.keys():
            raise CurvbenchError(f"{name} has no --solution. Give one for each field, or random.")
        return {name: self._formula("--solution", text) for name, text in given.items()}

    def _check_names(self) -> None:
        names = [*self.ranges, *self.givens, *self.state, *self.sources.values()]
        for name in names:
            if name in TAKEN or keyword.iskeyword(name) or not name.isidentifier():
                raise CurvbenchError(f"{name[:80]!r} cannot name a field. Choose another name.")
            if names.count(name) > 1:
                raise CurvbenchError(
                    f"{name} would name two things, among the fields, their rates and sources, "
                    "the given fields and the parameters. Choose another name."
                )

    def check_use(self) -> None:
        """Refuse what is stated in vain, or cannot be meant."""
        in_equations = {str(x) for one in self.balances for x in one.free_symbols}
        used = {name for formula in self.fields.values() for name in formula.names} | in_equations
        for name in set(self.drawn) - used - {*self.numbers}:
            raise CurvbenchError(f"No formula depends on the --param {name}.")
        for name in (x for x in self.givens if used.isdisjoint(_spellings(x))):
            raise CurvbenchError(f"No equation holds the --given {name}.")
        if self.is_steady and (TIME in self.numbers or any(x.moves for x in self.fields.values())):
            raise CurvbenchError("A steady problem cannot depend on t.")
        self.check_smooth()

    def check_smooth(self) -> None:
        smooth = [x.expression for x in self.solutions.values()]
        for one in self.balances if self.is_manufactured else ():
            in_flux = (x for row, x in self.known.items() if one.flux.has(symbol(row)))
            smooth += [*one.flux, *(formula.expression for formula in in_flux)]
        if any(x.has(Piecewise) for x in smooth) or any(
            x.expression.has(Abs) for x in self.solutions.values()
        ):
            raise CurvbenchError(
                "A jump or a kink in a --solution or in a flux has no finite source. Replace "
                "where, min, max and abs with smooth functions, such as tanh."
            )


@lru_cache(16)
def _parsed(settings: str) -> Any:
    return BoundaryValueProblem(**json.loads(settings))


def _spellings(given: str) -> list[str]:
    """Of its symbols."""
    return [given, *components(given), *components(f"∇{given}")]


def _by_name(option: str, pairs: Sequence[tuple]) -> dict:
    names = [name for name, _ in pairs]
    for name in (name for name in names if names.count(name) > 1):
        raise CurvbenchError(f"{option} is given twice for {name}.")
    return dict(pairs)
