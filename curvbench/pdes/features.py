"""What in a problem a mesh may be too coarse for: interfaces, and narrow peaks."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import sympy
from sympy import Expr, S, Symbol

from curvbench.pdes.language.calculus import SPACE, symbol
from curvbench.pdes.language.formula import TIME, Formula
from curvbench.pdes.language.records import INTEGRAL
from curvbench.pdes.problem import BoundaryValueProblem


class Interface(NamedTuple):
    gap: Formula  # It is zero there.
    is_linear: bool
    only_on_boundary: bool = False
    is_exact: bool = False  # whether a region is the curve itself
    only_at_start: bool = False


@lru_cache(16)
class Features:
    def __init__(self, problem: BoundaryValueProblem) -> None:
        self._places = {*SPACE.values(), *map(symbol, (*problem.points, *problem.in_file))}
        self._known = {*self._places, *map(symbol, (*problem.ranges, TIME))}
        on_cells = {name for name, x in problem.in_file.items() if x.place == "cell"}
        self.labels = sorted(on_cells)
        gaps: list[tuple] = [
            (gap, not one.is_fixed, one.region.has_curves)
            for one in problem.conditions
            for gap in one.region.gaps
        ]
        lasting, at_start = (
            dict.fromkeys(x.lhs - x.rhs for row in rows for x in problem.fields[row].jumps)
            for rows in (problem.cell_rows, problem.starts)
        )
        jumps = (gap for gap in lasting | at_start if gap.free_symbols <= self._known)
        gaps += [(Formula.of(gap), False, False, gap not in lasting) for gap in jumps]
        self.interfaces = [
            Interface(gap, self._is_linear(gap.expression), *facts)
            for gap, *facts in gaps
            if gap.expression.free_symbols & self._places and on_cells.isdisjoint(gap.names)
        ]
        terms = [x for one in problem.balances for x in (one.source, one.capacity, *one.flux)]
        terms += [one.value for one in problem.conditions if one.is_fixed]
        terms += [one.expression for one in problem.records if one.kind == INTEGRAL]
        terms += [x for formula in problem.fields.values() for x in _branches(formula)]
        parts = dict.fromkeys(x for term in terms for x in self._parts(term))
        fluxes = [x for one in problem.conditions for x in self._parts(one.value) if x not in parts]
        parts |= dict.fromkeys(fluxes)
        self.peaks = [Formula.of(x) for x in parts if self._has_peaks(x)]
        self.on_boundary = [one for one in self.peaks if one.expression in fluxes]
        self.pulses = [Formula.of(x) for x in parts if x.has(symbol(TIME))]
        if problem.is_manufactured or problem.regions_end_at_vertices:
            self.labels, self.interfaces, self.peaks = [], [], []
        shaping = (x.gap for x in self.interfaces if not (x.only_at_start and x.is_linear))
        formulas = [*shaping, *self.peaks]
        self.names = {name for formula in formulas for name in formula.names}
        self.move = not self.names.isdisjoint([*problem.drawn, *problem.points])

    def __bool__(self) -> bool:
        return bool(self.labels or self.interfaces or self.peaks)

    def _parts(self, term: Expr) -> Iterator[Expr]:
        """The largest that depend on nothing but the place, the time and the parameters."""
        if term.free_symbols <= self._known and isinstance(term, Expr):
            scale = term.free_symbols - self._places - {symbol(TIME)}
            own = term.free_symbols - scale
            if own and term.is_Add and len(terms := [x for x in term.args if x.has(*own)]) < 3:
                yield from (part for x in terms for part in self._parts(x))
            elif own:
                yield term.as_independent(*own, as_Add=False)[1]
        elif term.is_Add or term.is_Mul:
            own, rest = term.as_independent(*(term.free_symbols - self._known), as_Add=term.is_Add)
            for part in own, *term.func.make_args(rest):
                yield from self._parts(part)
        else:
            yield from (part for x in term.args for part in self._parts(x))

    def _is_linear(self, gap: Expr) -> bool:
        return not any(gap.diff(x).free_symbols & self._places for x in self._places) and not (
            gap.has(sympy.Piecewise, *(self._places - {*SPACE.values()}))
        )

    def _has_peaks(self, part: Expr) -> bool:
        places: set[Symbol] = part.free_symbols & self._places
        return bool(places) and not part.is_polynomial(*places)


def _branches(formula: Formula) -> list[Expr]:
    """On either side of its jumps, with any noise at its mean."""
    mean = formula.expression.xreplace(dict.fromkeys(formula.noises, S.Half))
    return [mean.xreplace(dict.fromkeys(formula.jumps, side)) for side in (S.true, S.false)]
