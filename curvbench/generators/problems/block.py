"""Up to eight trajectories on one shape: what is drawn for them, and their simulation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats
from curvbench.core.progress import progress
from curvbench.generators.generator import stacked
from curvbench.generators.problems.draws import Draws
from curvbench.generators.problems.exact import Exact
from curvbench.generators.problems.families import ExactShape, Shape
from curvbench.generators.stored import Key
from curvbench.pdes.language.formula import TIME, Formula, Numbers
from curvbench.pdes.language.problem import SystemProblem
from curvbench.solvers.discrete import Discrete, Forcing, Values
from curvbench.solvers.equilibrium import equilibrium, require_unique
from curvbench.solvers.evolution import BlowUp, Evolution, at_vertices
from curvbench.solvers.posedness import require_well_posed
from curvbench.solvers.spaces.grid import Grid

Frames = dict[str, Floats]  # each (sample, time, vertex)


@dataclass(frozen=True, eq=False)
class Block:
    """With `ranges`, a manufactured solution is drawn within them."""

    problem: SystemProblem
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
            return found

        return values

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
            start = self.known(grid.points, problem.starts)(**static, **moving())
            return Discrete(problem, grid, Forcing(self.numbers, static, moving)), start
        exact, rim = self.exact(grid.nodes.linear), np.flatnonzero(grid.rim)
        edge = self.exact(grid.nodes.linear[rim]) if len(rim) else exact
        forcing = Forcing(
            self.numbers,
            static,
            lambda time: {**moving(time), **exact.sources(time)},
            lambda time: (edge.values(time), edge.values(time, 1)),
        )
        return Discrete(problem, grid, forcing), exact.values(0.0)

    def simulated(self, grid: Grid, tolerance: float, *, is_checked: bool = False) -> Frames:
        discrete, start = self.posed(grid)
        if self.dt is None:
            state = equilibrium(discrete, start)
            if is_checked:
                require_unique(discrete, state)
            return stacked([at_vertices(discrete, state)], axis=1)
        evolution, frames = Evolution(discrete, start, self.dt, tolerance), []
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
        return stacked(frames, axis=1)


def as_frames(frames: Sequence[Values]) -> Frames:
    """From each time's values (vertex, sample)."""
    return {name: np.transpose([x[name] for x in frames], (2, 0, 1)) for name in frames[0]}
