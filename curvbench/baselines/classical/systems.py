"""What `simulator` does on a system of equations."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from curvbench.baselines.classical.marching import KEPT_NODES, as_targets, latest_frame
from curvbench.core.arrays import Floats
from curvbench.datasets.inputs import Batch, Inputs, Problem
from curvbench.datasets.samples import Samples
from curvbench.datasets.shapes import Domain
from curvbench.pdes.language.calculus import components
from curvbench.pdes.language.formula import TIME, Formula, Numbers
from curvbench.pdes.language.problem import SystemProblem
from curvbench.solvers.discrete import Discrete, Forcing, Values
from curvbench.solvers.equilibrium import equilibrium
from curvbench.solvers.evolution import BlowUp, Evolution, at_vertices
from curvbench.solvers.linalg.simd import WIDTH
from curvbench.solvers.spaces.grid import Grid

TOLERANCE = 4e-3  # of a step at level 0. It falls with each level, as the error in space does.
LOOSEST, SLACK = 0.02, 0.05  # It is loosened while the error grows by less than this share.
FRAMES = 8  # on which that is tried
ROUNDING = 1e-6  # of a stored value


class SystemSolver:
    """It knows the formulas and is given their parameters, but no manufactured solution.

    What the inputs hold beyond the formulas it interpolates. When it is handed back its own last
    prediction, it goes on from its finer state.
    """

    def __init__(self, problem: Problem, refinements: int) -> None:
        assert problem.system is not None
        self.problem, self.dt, self.refinements = problem.system, problem.dt, refinements
        self.tolerance = TOLERANCE / 4**refinements
        nodes = problem.domains.most_vertices * 4**refinements
        self._prepared = lru_cache(max(KEPT_NODES // nodes, 2))(self._prepare)
        self._last: tuple[Inputs, Floats, list[Evolution]] | None = None

    def loosen(self, train: Samples) -> None:
        """Its steps need be no more accurate than its elements are, on the first trajectories."""
        if self.dt is None:
            return
        steps = list(islice(next(iter(train.sequences(WIDTH))), FRAMES))
        allowed = (1 + SLACK) * self._error(steps)
        while self.tolerance < LOOSEST:
            self.tolerance *= 4
            if not self._error(steps) <= allowed:
                self.tolerance /= 4
                break

    def _error(self, steps: Sequence[Batch]) -> float:
        """The `field_l2` of a free rollout."""
        inputs, mass, errors = steps[0].inputs, steps[0].inputs.domain.mass, []
        shape = self._prepared(inputs.domain)
        size = 1 if self.problem.has_moving_regions else WIDTH
        firsts = [step.inputs.map(itemgetter(np.s_[:size])) for step in steps]
        run = self._begun(shape, firsts[0])
        for step, now, earlier in zip(steps, firsts, [firsts[0], *firsts], strict=False):
            run.drive(shape.forcing(now, earlier))
            try:
                run.advance()
            except BlowUp:
                return math.nan
            found = as_targets(at_vertices(run.discrete, run.state), now)
            errors.append(mass @ (found - step.truth[:size]) ** 2)
        sizes = np.sum([mass @ step.variation[:size] ** 2 for step in steps], axis=0)
        return float(np.sqrt(np.sum(errors, axis=0) / np.where(sizes, sizes, np.inf)).mean())

    def predict(self, inputs: Inputs) -> Floats:
        shape, last, self._last = self._prepared(inputs.domain), self._last, None
        size = 1 if self.problem.has_moving_regions else WIDTH
        places = [np.s_[i : i + size] for i in range(0, len(inputs), size)]
        groups = [inputs.map(itemgetter(some)) for some in places]
        if self.dt is None:
            solved = (Discrete(self.problem, shape.grid, shape.forcing(x, x)) for x in groups)
            found = [at_vertices(x, equilibrium(x, shape.guess(x.forcing))) for x in solved]
            return np.concatenate([as_targets(fields, inputs) for fields in found])
        if last and self._continues(last[0], last[1], inputs):
            runs = last[2]
            for run, some, place in zip(runs, groups, places, strict=True):
                run.drive(shape.forcing(some, last[0].map(itemgetter(place))))
        else:
            runs = [self._begun(shape, some) for some in groups]
        try:
            for run in runs:
                run.advance()
        except BlowUp:
            return np.full_like(inputs.boundary, np.nan)
        found = [at_vertices(run.discrete, run.state) for run in runs]
        prediction = inputs.impose(np.concatenate([as_targets(fields, inputs) for fields in found]))
        self._last = inputs, prediction.copy(), runs
        return prediction

    def _begun(self, shape: "Shape", inputs: Inputs) -> Evolution:
        assert self.dt is not None
        discrete = Discrete(self.problem, shape.grid, shape.forcing(inputs, inputs))
        start = shape.lift(inputs, discrete.forcing)
        return Evolution(discrete, start, self.dt, self.tolerance)

    def _continues(self, last: Inputs, prediction: Floats, inputs: Inputs) -> bool:
        problem = self.problem
        static = {
            *problem.numbers,
            *(n for n, x in problem.givens.items() if not any(p.moves for p in x)),
        }
        return (
            last.domain is inputs.domain
            and np.array_equal(prediction, inputs.current)
            and all(
                np.array_equal(last.fields[name], inputs.fields[name]) for name in static - {TIME}
            )
        )

    def _prepare(self, domain: Domain) -> "Shape":
        """The formulas are read where the shape was before any probe moved it."""
        mesh, turn = domain.moved_from or domain.mesh, np.eye(3)
        if domain.moved_from:
            pair = (x.vertices - x.vertices.mean(axis=0) for x in (mesh, domain.mesh))
            turn = Rotation.align_vectors(*pair)[0].as_matrix()
        grid = Grid(mesh, self.refinements, is_smoothed=self.problem.is_curved)
        return Shape(self.problem, grid, grid.interpolation, turn, self.dt or 1.0)


@dataclass(frozen=True, eq=False)
class Shape:
    """The way from a predictor's inputs to one grid."""

    problem: SystemProblem
    grid: Grid
    smooth: sparse.csr_array  # interpolation (node, vertex)
    turn: Floats  # of the inputs' vectors, back to the formulas' coordinates
    dt: float

    def forcing(self, inputs: Inputs, earlier: Inputs) -> Forcing:
        """A source is known only at the frames, so it goes on as since the `earlier` one."""
        problem, frame, before = self.problem, latest_frame(inputs), latest_frame(earlier)
        numbers = {TIME: np.zeros(len(inputs))} | {
            name: frame[name][:, 0] for name in problem.numbers
        }
        static, moving = dict[str, Floats](), dict[str, Callable[[float], Floats]]()
        for name in problem.givens:
            for row, at in self._given(name, frame[name], numbers).items():
                if problem.known[row].moves:
                    moving[row] = at
                else:
                    static[row] = at(0.0)
        for name in problem.sources.values():
            now, change = self.smooth @ frame[name].T, self.smooth @ (frame[name] - before[name]).T
            moving[name] = partial(_along, now, change / self.dt)
        return Forcing(
            numbers,
            static,
            lambda time: {row: at(time) for row, at in moving.items()},
            self._boundary(inputs) if problem.is_manufactured and self.grid.rim.any() else None,
        )

    def lift(self, inputs: Inputs, forcing: Forcing) -> Values:
        """A state that is the start's formula at the vertices is taken for that everywhere."""
        frame, stated, start = latest_frame(inputs), self.guess(forcing), {}
        for name, row in self.problem.state.items():
            start[row] = self.smooth @ (u := frame[name].T)
            if row in stated:
                gap = (u - stated[row][self.grid.nodes.of_vertices])[~inputs.domain.dirichlet]
                is_start = np.abs(gap).max(axis=0) <= ROUNDING * np.abs(u).max(axis=0)
                start[row] = np.where(is_start, stated[row], start[row])
        return start

    def guess(self, forcing: Forcing) -> Values:
        """The starts that follow from what is known."""
        known: dict[str, Any] = {**self.problem.constants, **forcing.numbers, **forcing.static}
        known[TIME] = 0.0
        for row, formula in self.problem.starts.items():
            if not formula.wavelengths and known.keys() >= {*formula.names}:
                known[row] = formula(self.grid.points, known) + np.zeros(forcing.samples)
        return {row: np.asarray(known[row]) for row in self.problem.starts if row in known}

    def _given(
        self, name: str, values: Floats, numbers: Values
    ) -> dict[str, Callable[[float], Floats]]:
        """Its formula, with any noise at its mean, and the interpolated rest."""
        grid, formulas, constants = self.grid, self.problem.givens[name], self.problem.constants
        known: Numbers = {**constants, **numbers}
        stated = np.stack(np.broadcast_arrays(*(x(grid.mesh.vertices, known) for x in formulas)))
        rest = (
            (self.turn @ values.T.reshape(3, -1)).reshape(values.T.shape) - stated
            if formulas[1:]
            else values.T - stated
        )
        if formulas[1:]:  # Only its tangential part was stored, by a normal that is not quite ours.
            n = grid.space.normals[grid.nodes.of_vertices].T[..., None]
            rest = (rest - n * (n * rest).sum(axis=0)) * self._differs(rest, stated)
        parts = zip(components(name) if formulas[1:] else [name], formulas, rest, strict=True)

        def at(formula: Formula, extra: Floats, time: float) -> Floats:
            return formula(grid.points, {**known, TIME: numbers[TIME] + time}) + extra

        return {row: partial(at, formula, self.smooth @ part) for row, formula, part in parts}

    @staticmethod
    def _differs(rest: Floats, stated: Floats) -> Floats:
        """For each sample, whether it is other than the projection of the formula."""
        stored = rest + stated
        overlap, size = np.abs((rest * stored).sum(axis=0)), (stated**2).sum(axis=0)
        return overlap.max(axis=0) > 1e-4 * size.max(axis=0)

    def _boundary(self, inputs: Inputs) -> Callable[[float], tuple[Values, Values]]:
        """From this frame's values to the next's, at an even pace."""
        along, rows = self.along_boundary, self.problem.state.values()
        now = along @ inputs.current.transpose(1, 2, 0).reshape(along.shape[1], -1)
        then = along @ inputs.boundary.transpose(1, 2, 0).reshape(along.shape[1], -1)
        now, then = (
            x.reshape(len(x), len(rows), -1).swapaxes(0, 1)
            for x in (now if inputs.order else then, then)
        )
        rates = (then - now) / self.dt
        return lambda time: (
            dict(zip(rows, now + time * rates, strict=True)),
            dict(zip(rows, rates, strict=True)),
        )

    @property
    def along_boundary(self) -> sparse.csr_array:
        return self.grid.nodes.linear[np.flatnonzero(self.grid.rim)]


def _along(start: Floats, rate: Floats, time: float) -> Floats:
    return start + time * rate
