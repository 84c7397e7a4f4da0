"""From what a model is given at the vertices, to a grid's nodes.

It knows the formulas and is given their parameters, but no manufactured solution. What the inputs
hold beyond the formulas it interpolates.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.pdes.language.calculus import POSITION, components, symbol
from curvbench.pdes.language.formula import TIME, Formula, Numbers
from curvbench.pdes.physics import Fields
from curvbench.pdes.problem import BoundaryValueProblem
from curvbench.solvers.boundary import Fixed
from curvbench.solvers.discrete import Forcing, Values
from curvbench.solvers.kernels.compiled import Compiled, evaluate
from curvbench.solvers.linalg.simd import Rows, in_lanes, rows_of, times
from curvbench.solvers.simulations.base import NEXT
from curvbench.solvers.spaces.grid import Grid

ROUNDING = 1e-6  # of a stored value

Moving = Callable[[float], Floats]


class Lifting:
    """Fields are (sample, vertex[, xyz]) for up to eight samples, and values are (node, lane)."""

    def __init__(
        self,
        problem: BoundaryValueProblem,
        grid: Grid,
        dt: float,
        logits: Mapping[str, float],
        bounds: tuple[float, float] | None,
    ) -> None:
        self.problem, self.grid, self.dt = problem, grid, dt
        self.logits, self.bounds = logits, bounds
        self.is_driven = TIME in problem.numbers or problem.is_manufactured
        compiled = Compiled(problem)
        self._in_matrix, self._fields = compiled.whole.depends_on, compiled.unknowns

    def forcing(self, fields: Fields, earlier: Fields) -> Forcing:
        """A source is known only at the frames, so it goes on as since the `earlier` one."""
        problem, count = self.problem, len(next(iter(fields.values())))
        numbers = {TIME: np.zeros(count)} | {name: fields[name][:, 0] for name in problem.numbers}
        known: Numbers = {**problem.constants, **{n: in_lanes(x) for n, x in numbers.items()}}
        static, moving = dict[str, Floats](), dict[str, Moving]()
        for name in problem.givens:
            for row, at in self._given(name, fields[name], known).items():
                if problem.known[row].moves:
                    moving[row] = at
                else:
                    static[row] = at(0.0)
        for name in problem.sources.values():
            now, change = map(self._smooth, (fields[name], fields[name] - earlier[name]))
            moving[name] = partial(_along, now, change / (self.dt or 1))
        is_held = NEXT.format(next(iter(problem.state))) in fields
        return Forcing(
            numbers,
            static,
            (lambda time: {row: at(time) for row, at in moving.items()}) if moving else None,
            partial(self._offset, fields, known, {}) if is_held else None,
        )

    def start(self, fields: Fields, forcing: Forcing) -> Values:
        """A state that is the start's formula at the vertices is taken for that everywhere."""
        stated, start = self._stated_starts(forcing), {}
        if self.problem.is_steady:
            return stated
        for name, row in self.problem.state.items():
            start[row] = self._interpolated(name, u := fields[name])
            if row in stated:
                gap = in_lanes(u.T) - stated[row][self.grid.nodes.of_vertices]
                is_start = np.abs(gap).max(axis=0) <= ROUNDING * in_lanes(np.abs(u).max(axis=1))
                start[row] = np.where(is_start, stated[row], start[row])
        return start

    def _interpolated(self, name: str, u: Floats) -> Floats:
        u = u.clip(*self.bounds) if self.bounds else u
        if not (margin := self.logits.get(name)):
            return self._smooth(u)
        low, high = self.bounds or (u.min(axis=1), u.max(axis=1))
        span = high - low + np.finfo(float).tiny
        share = ((u.T - low) / span).T.astype(self.grid.dtype)
        logits = self._smooth(np.log((share + margin) / (1 + margin - share)))
        low, span = (in_lanes(np.atleast_1d(x)).astype(logits.dtype) for x in (low, span))
        return low + span * (0.5 + (0.5 + margin) * np.tanh(logits / 2)).clip(0, 1)

    def _smooth(self, values: Floats) -> Floats:
        lanes = np.ascontiguousarray(in_lanes(values.T), self.grid.dtype)
        return (
            times(self._interpolation, lanes) if self.grid.refinements else lanes.take(self._own, 0)
        )

    @cached_property
    def _interpolation(self) -> Rows:
        return rows_of(self.grid.interpolation, self.grid.dtype)

    @cached_property
    def _own(self) -> np.ndarray:
        return self.grid.nodes.of_vertices.argsort()

    def _stated_starts(self, forcing: Forcing) -> Values:
        """Those that follow from what is known."""
        formulas = {row: x for row, x in self.problem.starts.items() if not x.wavelengths}
        known: dict[str, Any] = {**self.problem.constants, **forcing.static} if formulas else {}
        known |= {name: in_lanes(x) for name, x in forcing.numbers.items() if formulas} | {
            TIME: 0.0
        }
        for row, formula in formulas.items():
            if known.keys() >= {*formula.names}:
                known[row] = in_lanes(formula(self.grid.points, known))
        return {row: known[row] for row in formulas if row in known}

    def _given(self, name: str, values: Floats, known: Numbers) -> dict[str, Moving]:
        """Its formula, with any noise at its mean, and the interpolated rest."""
        grid, formulas = self.grid, self.problem.givens[name]
        if not formulas[1:] and formulas[0].is_noise:
            return {name: partial(self._as_positive, name, values, self._smooth(values))}
        given = in_lanes(np.atleast_3d(values).T)
        stated = np.stack([in_lanes(x(grid.mesh.vertices, known)) for x in formulas])
        rest = given - stated
        if formulas[1:]:  # Only its tangential part was stored, by a normal that is not quite ours.
            n = grid.space.normals[grid.nodes.of_vertices].T[..., None]
            overlap, size = np.abs((rest * given).sum(axis=0)), (stated**2).sum(axis=0)
            differs = overlap.max(axis=0) > 1e-4 * size.max(axis=0)
            rest = (rest - n * (n * rest).sum(axis=0)) * differs

        def at(formula: Formula, extra: Floats, time: float) -> Floats:
            found = formula(grid.points, {**known, TIME: known[TIME] + time}) + extra
            return self._as_positive(name, values, found) if formula.wavelengths else found

        parts = zip(components(name) if formulas[1:] else [name], formulas, rest, strict=True)
        return {row: partial(at, formula, self._smooth(part.T)) for row, formula, part in parts}

    def _as_positive(self, name: str, values: Floats, found: Floats, time: float = 0) -> Floats:
        """Interpolation overshoots at a jump, which could make a conductivity negative."""
        if name in self._in_matrix and self.grid.refinements and (least := values.min()) > 0:
            return np.maximum(found, float(least) / 2)
        return found

    def _offset(
        self, fields: Fields, known: Numbers, kept: dict, one: Fixed, time: float, order: int
    ) -> Floats:
        """The prescribed values less the formula's. A manufactured one's change at an even rate."""
        if (key := (one.label, one.row)) not in kept:
            name = next(x for x, row in self.problem.state.items() if row == self._fields[one.row])
            at_end = {symbol(n): x for n, x in known.items()} | {
                symbol(TIME): known[TIME] + self.dt
            }
            at_end |= zip(POSITION, self.grid.mesh.vertices.T[..., None], strict=True)
            gap = in_lanes(fields[NEXT.format(name)].T) - evaluate(one.values[:1], at_end)[0]
            along = self.grid.nodes.linear[one.nodes]
            then = along @ np.nan_to_num(gap)
            is_moving = self.problem.is_manufactured and self.dt
            now = along @ in_lanes(fields[name].T) if is_moving else then
            kept[key] = now, (then - now) / (self.dt or 1)
        now, rate = kept[key]
        return rate if order else now + time * rate


def _along(start: Floats, rate: Floats, time: float) -> Floats:
    return start + time * rate
