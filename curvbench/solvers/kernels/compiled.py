"""All that is derived from a problem's expressions, once for every shape and sample."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

from sympy import Expr, Symbol, sign
from sympy.core.relational import Relational

from curvbench.core.arrays import Floats
from curvbench.pdes.language.calculus import symbol
from curvbench.pdes.language.formula import TIME
from curvbench.pdes.language.problem import SystemProblem
from curvbench.solvers.kernels.forms import Form, jet_of
from curvbench.solvers.kernels.loops import Kernels
from curvbench.symbolic.numeric import vectorize

Known = Mapping[Symbol, Floats | float]


def evaluate(expressions: Sequence[Expr], known: Known) -> list[Floats]:
    """With NumPy, which suffices for what is not needed at every step."""
    arguments, function = _vectorized(tuple(expressions))
    return function(*(known[x] for x in arguments))


@lru_cache(4096)
def _vectorized(expressions: tuple[Expr, ...]) -> tuple:
    arguments = sorted({x for one in expressions for x in one.free_symbols}, key=str)
    return arguments, vectorize(arguments, expressions)


@lru_cache(8)
class Compiled:
    """The rows are the fields that evolve, then those that are constrained, then the known ones."""

    def __init__(self, problem: SystemProblem) -> None:
        self.problem, self.numbers = problem, [*problem.ranges, TIME]
        self.balances = sorted(problem.balances, key=lambda one: one.is_constraint)
        self.unknowns = [one.field for one in self.balances]
        self.rows = [*self.unknowns, *problem.known, *problem.sources.values()]
        count = sum(not one.is_constraint for one in self.balances)
        self.evolving, self.constrained = range(count), range(count, len(self.unknowns))
        numbers = {*map(symbol, self.numbers)}
        self.forms = [Form.of(one, self.rows, numbers) for one in self.balances]
        opened = {problem.system.forced(x.field) for x in problem.conditions if not x.is_fixed}
        self.loaded = [
            bool(form.in_cells) or row in opened
            for form, row in zip(self.forms, self.unknowns, strict=True)
        ]
        self.kernels = {
            part: Kernels(
                [self.forms[e] for e in part],
                [self.loaded[e] for e in part],
                self.rows,
                count,
                self.numbers,
            )
            for part in (self.evolving, self.constrained)
            if part
        }

    @cached_property
    def derivatives(self) -> dict[tuple[int, int], tuple[Expr, list[Expr]]]:
        """Of one form by one unknown: those of its pointwise term, and the nine of its others."""
        return {
            (e, f): (
                form.pointwise.diff(symbol(row)),
                [term.diff(x) for term in form.in_cells for x in jet_of(row)],
            )
            for e, form in enumerate(self.forms)
            for f, row in enumerate(self.unknowns)
            if form.holds(row)
        }

    @cached_property
    def carried(self) -> list[int]:
        """The evolving rows whose flux holds their value, or whose source holds their slope."""
        own = {e: self.derivatives.get((e, e), (0, []))[1] for e in self.evolving}
        return [e for e, nine in own.items() if nine and any(nine[k] != 0 for k in (1, 2, 3, 6))]

    @lru_cache(4)  # noqa: B019 (So is the object.)
    def jacobian_depends_on(self, part: range) -> set[str]:
        """The rows and the numbers that vary, in the derivatives of these forms by their fields."""
        terms = [self.forms[e].capacity for e in part]
        for (e, f), (pointwise, in_cells) in self.derivatives.items():
            if e in part and f in part:
                terms += [pointwise, *in_cells, *self.forms[e].diffusivities.values()]
        fluxes = (one.value for one in self.problem.conditions if not one.is_fixed)
        terms += [value.diff(symbol(self.unknowns[f])) for value in fluxes for f in part]
        used = {x for term in terms for x in term.free_symbols}
        rows = {row for row in self.rows if used & {*jet_of(row)}}
        return rows | {name for name in (*self.problem.drawn, TIME) if symbol(name) in used}

    def is_linear(self, part: range) -> bool:
        """A jump has no derivative to tell of it."""
        own = [self.unknowns[f] for f in part]
        jets = [x for row in own for x in jet_of(row)]
        terms = [x for e in part for x in self.forms[e].terms]
        terms += [one.value for one in self.problem.conditions]
        jumps = any(x.has(*jets) for term in terms for x in term.atoms(Relational, sign))
        return not jumps and self.jacobian_depends_on(part).isdisjoint(own)
