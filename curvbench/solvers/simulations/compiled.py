"""The solver of anything that is written in the language."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import NotApplicable
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes.language.formula import TIME
from curvbench.pdes.physics import Fields, Physics
from curvbench.pdes.problem import BoundaryValueProblem
from curvbench.solvers.boundary import Conditions
from curvbench.solvers.discrete import Discrete, Forcing, Values
from curvbench.solvers.equilibrium import TOLERANCE, equilibrium
from curvbench.solvers.evolution import BlowUp, Evolution, Stepping, at_vertices
from curvbench.solvers.kernels.compiled import CONDUCTION
from curvbench.solvers.linalg.simd import WIDTH
from curvbench.solvers.simulations.base import NEXT
from curvbench.solvers.simulations.elements import OnElements
from curvbench.solvers.simulations.lifting import Lifting
from curvbench.solvers.spaces.grid import Grid
from curvbench.solvers.spaces.linear import mass_excess


@dataclass
class Run:
    """Up to eight samples."""

    discrete: Discrete
    start: Values
    fields: Fields  # the latest that it was given
    evolution: Evolution | None = None
    state: Floats | None = None  # None if it blew up
    has_advanced: bool = False

    @property
    def sampled(self) -> dict[str, Floats]:
        if self.has_advanced:
            return at_vertices(self.discrete, self.state)
        vertices, samples = self.discrete.grid.nodes.of_vertices, self.discrete.forcing.samples
        return {name: x[vertices, :samples].T.astype(float) for name, x in self.start.items()}


class CompiledSimulation(OnElements):
    """`conduction` multiplies every flux, and the other settings are those of `Stepping`.

    A field with a margin in `logits` is interpolated in its logits. A front is a logistic curve, so
    those are smooth even where it rises within one edge. A `mass` matrix, which may be other than
    lumped, makes the elements linear at every level.
    """

    bounds: ClassVar[tuple[float, float] | None] = None  # of every field, if they are known

    def __init__(self, physics: Any, mesh: Mesh, dt: float, refinements: int, **settings: Any):
        self.problem = _problem_of(physics) if isinstance(physics, Physics) else physics
        super().__init__(physics, mesh, dt, refinements, is_linear="mass" in settings, **settings)

    def prepare(
        self,
        conduction: float = 1.0,
        logits: Mapping[str, float] = {},
        mass: str = "lumped",
        **stepping: Any,
    ) -> None:
        self.conduction, self.stepping = conduction, Stepping(**stepping)
        self.stepping = replace(
            self.stepping,
            diffusivity=conduction * self.stepping.diffusivity,
            linear=[(e, f, conduction * d, r) for e, f, d, r in self.stepping.linear],
        )
        self.lifting = Lifting(self.problem, self.grid, self.dt, logits, self.bounds)
        self._excess, matrices = (
            mass_excess(self.grid, mass),
            (mass, conduction, *self.stepping.linear),
        )
        self._conditions = _conditions_of(self.problem, self.grid, matrices)

    def start(self, fields: Fields) -> list[Run]:
        runs = []
        for some in self._groups(fields):
            values = {name: x.T for name, x in some.items()}
            static = {row: values[row] for row in self.problem.system.given}
            forcing = Forcing({TIME: np.zeros(len(next(iter(some.values()))))}, static)
            runs.append(self._run(forcing, values, some))
        return runs

    def lift(self, fields: Fields) -> list[Run]:
        runs = []
        for some in self._groups(fields):
            forcing = self.lifting.forcing(some, some)
            runs.append(run := self._run(forcing, self.lifting.start(some, forcing), some))
            if run.discrete.fixed:
                self._require_own_regions(run)
        return runs

    def drive(self, state: list[Run], fields: Fields) -> None:
        if self.lifting.is_driven or state[0].discrete.fixed:
            for run, some in zip(state, self._groups(fields), strict=True):
                assert run.evolution
                run.evolution.drive(self._tuned(self.lifting.forcing(some, run.fields)))
                run.fields = some

    def advance(self, state: list[Run]) -> list[Run]:
        for run in state:
            run.state, run.has_advanced = None, True
            with suppress(BlowUp):
                run.state = self._advanced(run)
        return state

    def sample(self, state: list[Run]) -> dict[str, Floats]:
        """Before it has advanced, the fields that it started from."""
        found = [run.sampled for run in state]
        if len(found) == 1:
            return found[0]
        return {name: np.concatenate([x[name] for x in found]) for name in found[0]}

    def _advanced(self, run: Run) -> Floats:
        if self.problem.is_steady:
            return equilibrium(
                run.discrete, run.start, min(self.stepping.tolerance, 1e3 * TOLERANCE)
            )
        run.evolution = run.evolution or Evolution(run.discrete, run.start, self.dt, self.stepping)
        run.evolution.advance()
        return run.evolution.state

    def _groups(self, fields: Fields) -> list[Fields]:
        """Samples are solved together only if they have the same regions."""
        size, count = (
            1 if self.problem.has_moving_regions else WIDTH,
            len(next(iter(fields.values()))),
        )
        return [{n: x[i : i + size] for n, x in fields.items()} for i in range(0, count, size)]

    def _tuned(self, forcing: Forcing) -> Forcing:
        return replace(
            forcing, numbers={**forcing.numbers, CONDUCTION: np.array([self.conduction])}
        )

    def _run(self, forcing: Forcing, start: Values, fields: Fields) -> Run:
        kept, forcing = self._conditions, self._tuned(forcing)
        discrete = Discrete(
            self.problem, self.grid, forcing, kept[0] if kept else None, self._excess
        )
        kept[:] = [] if self.problem.has_moving_regions else [discrete.conditions]
        return Run(discrete, start, fields)

    def _require_own_regions(self, run: Run) -> None:
        ahead = run.fields.get(NEXT.format(next(iter(self.problem.state))))
        is_held = np.zeros(1, bool) if ahead is None else ~np.isnan(ahead[0])
        if (is_held != run.discrete.conditions.is_prescribed).any():
            raise NotApplicable(
                "A solver of this problem holds its --fixed regions, and no others."
            )


@lru_cache(4)
def _conditions_of(problem: BoundaryValueProblem, grid: Grid, matrices: tuple) -> list[Conditions]:
    """A place for them, so that settings with the same matrices share the factors."""
    return []


@lru_cache(16)
def _problem_of(physics: Physics) -> BoundaryValueProblem:
    """Its given fields are random, so their values are taken as they come."""
    return BoundaryValueProblem(pde=physics)


SIMULATION = CompiledSimulation
