"""Up to eight trajectories on one shape: what is drawn for them, and their simulation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.core.progress import progress
from curvbench.generators.generator import stacked
from curvbench.generators.problems.draws import Draws
from curvbench.generators.problems.exact import Exact
from curvbench.generators.stored import Key
from curvbench.manifolds.families.shapes import ExactShape, Shape
from curvbench.pdes.language.formula import TIME, Formula, Numbers
from curvbench.pdes.problem import BoundaryValueProblem
from curvbench.solvers.discrete import Discrete, Forcing, Values
from curvbench.solvers.equilibrium import equilibrium, require_unique
from curvbench.solvers.evolution import BlowUp, Evolution, Stepping, at_vertices
from curvbench.solvers.kernels.compiled import Compiled
from curvbench.solvers.posedness import require_well_posed
from curvbench.solvers.spaces.grid import Grid

Frames = dict[str, Floats]  # each (sample, time, vertex)

UNIFORM = 1e-10  # of a frame's size: a variation below this is round-off


@dataclass(frozen=True, eq=False)
class Block:
    """With `ranges`, a manufactured solution is drawn within them."""

    problem: BoundaryValueProblem
    shape: Shape
    keys: Sequence[Key]
    seed: int
    dt: float | None
    frames: int
    ranges: Mapping[str, tuple[float, float]] | None = None

    @cached_property
    def draws(self) -> Draws:
        return Draws(self.problem, self.shape.reference, self.seed)

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        return self.draws.numbers(self.keys) | {TIME: np.zeros(len(self.keys))}

    @property
    def times(self) -> Floats:
        return np.arange(self.frames) * (self.dt or 0.0)

    def known(self, points: Floats, formulas: Mapping[str, Formula]) -> Callable[..., Values]:
        """From a time to the values of these rows. Each may hold any others that it is given."""
        noises = {row: self.draws.noises(row, self.keys, points) for row in formulas}

        def values(time: float = 0.0, **others: Floats) -> Values:
            found = dict[str, Floats]()
            for row, formula in formulas.items():
                numbers: Numbers = {**self.numbers, TIME: time, **others, **found}
                formula.require_no_pole(points, numbers)
                value = formula(points, numbers, noises[row])
                found[row] = np.broadcast_to(value, (len(points), len(self.keys)))
                if formula.option == "--coefficient" and (least := value.min()) <= 0:
                    raise CurvbenchError(
                        f"The coefficient must be positive, but it falls to {least:.3g} on the "
                        "surface. Add a constant to --coefficient."
                    )
            return found

        return values

    def start(self, points: Floats) -> Values:
        """Or a steady problem's first guess."""
        problem = self.problem
        used = {name for formula in problem.starts.values() for name in formula.names}
        givens = self.known(points, {n: x for n, x in problem.known.items() if n in used})()
        return self.known(points, problem.starts)(**givens)

    def exact(self, weights: sparse.csr_array) -> Exact:
        assert isinstance(self.shape, ExactShape)
        surface = self.shape.surface(weights)
        return Exact(self.problem, self.draws, self.keys, surface, self.dt, self.ranges)

    def manufactured(self) -> Frames:
        exact, state = self.exact(self.shape.vertices), self.problem.state
        frames = [
            {x: rows[row] for x, row in state.items()} for rows in map(exact.values, self.times)
        ]
        return as_frames([x | exact.sources(t) for x, t in zip(frames, self.times, strict=True)])

    def posed(self, grid: Grid) -> tuple[Discrete, Values]:
        """With the start, or a steady problem's first guess."""
        problem = self.problem
        static = self.known(grid.points, {n: x for n, x in problem.known.items() if not x.moves})()
        moving = self.known(grid.points, {n: x for n, x in problem.known.items() if x.moves})
        if not problem.is_manufactured:
            forcing = Forcing(
                self.numbers, static, moving if len(static) < len(problem.known) else None
            )
            return Discrete(problem, grid, forcing), self.start(grid.points)
        exact, rim = self.exact(grid.nodes.linear), np.flatnonzero(grid.rim)
        edge = self.exact(grid.nodes.linear[rim]) if len(rim) else exact
        forcing = Forcing(
            self.numbers,
            static,
            lambda time: {**moving(time), **exact.sources(time)},
            lambda one, time, order: edge.values(time, order)[Compiled(problem).unknowns[one.row]],
        )
        return Discrete(problem, grid, forcing), exact.values(0.0)

    def simulated(self, grid: Grid, tolerance: float, *, is_checked: bool = False) -> Frames:
        discrete, start = self.posed(grid)
        for time in self.times[::-1] if is_checked else ():
            discrete.at(time)
            discrete.require_agreement()
        if self.dt is None:
            state = equilibrium(discrete, start)
            if is_checked:
                require_unique(discrete, state)
            return _levelled(stacked([at_vertices(discrete, state)], axis=1))
        evolution, frames = Evolution(discrete, start, self.dt, Stepping(tolerance)), []
        with progress(f"Simulating on {len(grid.mass):,} nodes", self.frames) as advance:
            for frame in range(self.frames):
                try:
                    if frame:
                        evolution.advance()
                except BlowUp:  # The likelier cause is named first.
                    evolution.rate()
                    require_well_posed(discrete, evolution.state)
                    raise
                evolution.rate()
                if not frame:
                    require_well_posed(discrete, evolution.state)
                frames.append(at_vertices(discrete, evolution.state))
                advance()
        for name, row in self.problem.state.items():  # A start stands even where it is fixed.
            if row in start and discrete.compiled.unknowns.index(row) in discrete.evolving:
                frames[0][name] = start[row][grid.nodes.of_vertices].T
        return _levelled(stacked(frames, axis=1))


def _levelled(frames: Frames) -> Frames:
    """A uniform frame is made exactly so, or a score would be relative to its round-off."""
    for values in frames.values():
        is_uniform = np.ptp(values, axis=-1) < UNIFORM * np.abs(values).max(axis=-1)
        values[is_uniform] = values[is_uniform][:, :1]
    return frames


def as_frames(frames: Sequence[Values]) -> Frames:
    """From each time's values (vertex, sample)."""
    return {name: np.transpose([x[name] for x in frames], (2, 0, 1)) for name in frames[0]}
