"""A simulation at one level of refinement. Each level halves the edges and the step."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse.csgraph import reverse_cuthill_mckee

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.generators import sines
from curvbench.generators.fields import SmoothField
from curvbench.generators.stored import Key
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes import Heat
from curvbench.solvers.implicit import ImplicitSolver
from curvbench.solvers.lane_solvers import SharedFactor, lane_integrator, suits_lanes
from curvbench.solvers.linalg.simd import WIDTH
from curvbench.solvers.spaces.linear import FiniteElements
from curvbench.solvers.steppers.imex import Forcing, Integrator, SimulationFailed
from curvbench.symbolic.waves import PlaneWaves

if TYPE_CHECKING:
    from curvbench.generators.simulated import Simulated

SUBSTEPS = {1: 2, 2: 8}  # at two refinements, by the equation's order


class Level:
    def __init__(self, simulation: "Simulated", refinements: int) -> None:
        self.simulation, self.family = simulation, simulation.family
        self.mesh, self.kept = _banded(*simulation.refine(refinements))
        self.fixed = self.mesh.on_boundary & simulation.recipe.is_forced
        equation = self.family.equation
        self.substeps = SUBSTEPS[equation.order] * 2**refinements // 4
        self._elements = FiniteElements(self.mesh, equation)
        self.integrator = Integrator(self._elements, self.fixed, self.family.dt / self.substeps)
        self._smoothers: dict[type, ImplicitSolver] = {}

    def simulate(self, keys: Sequence[Key]) -> Floats:
        """(field, trajectory, time, vertex), at the dataset's vertices and times."""
        if suits_lanes(self._elements, len(keys)):
            with suppress(CurvbenchError):  # The general solver may do better, or else says why.
                return self._in_lanes(keys)
        return self._in_general(keys)

    def _in_lanes(self, keys: Sequence[Key]) -> Floats:
        frames = []
        for first in range(0, len(keys), WIDTH):
            batch = [keys[min(first + lane, len(keys) - 1)] for lane in range(WIDTH)]
            u, velocity = self._start(batch, SharedFactor)
            frames.append(self._frames(self._lane_integrator, batch, u, velocity))
        return np.concatenate(frames, axis=1)[:, : len(keys)]

    def _in_general(self, keys: Sequence[Key]) -> Floats:
        frames = []
        for key in keys:
            u, velocity = self._start([key], ImplicitSolver)
            try:
                frames.append(self._frames(self.integrator, [key], u, velocity))
            except SimulationFailed:
                self.simulation.require_safe_start(u[0].min(), u[0].max())
                raise
        return np.concatenate(frames, axis=1)

    def _start(
        self, keys: Sequence[Key], solver: type[ImplicitSolver]
    ) -> tuple[Floats, Floats | float]:
        """The state and its velocity."""
        equation = self.family.equation
        waves = [[self.family.waves(key, i) for key in keys] for i in range(len(equation.fields))]
        noise = np.stack([self._sampler(field)(0) for field in waves])
        if equation.order == 2 or not self.simulation.recipe.is_forced:
            noise = np.concatenate([self._smooth(field[None], solver) for field in noise])
        velocity: Floats | float = 0.0
        if equation.order == 2:
            rates = self._sampler([wave.filtered(1j * wave.frequencies) for wave in waves[0]])
            velocity = self._smooth(rates(0)[None], solver)
        return equation.initial_state(noise), velocity

    def _frames(
        self, integrator: Integrator, keys: Sequence[Key], u: Floats, velocity: Floats | float
    ) -> Floats:
        simulation = self.simulation
        states = integrator.run(u, self._forcing(keys), velocity)
        frames = islice(states, simulation.skipped * self.substeps, None, self.substeps)
        kept = [state[:, self.kept] for state in islice(frames, len(simulation.times))]
        return np.stack(kept).transpose(1, 3, 0, 2)

    def _forcing(self, keys: Sequence[Key]) -> Forcing:
        simulation, forcing = self.simulation, {}
        if sources := [source for key in keys if (source := simulation.source(key))]:
            # The source acts only on the change of u, so the precision that stores it is enough.
            forcing["source"] = self._sampler(sources, dtype=simulation.dtype)
        if coefficients := [a for key in keys if (a := self.family.coefficient(key))]:
            forcing["coefficient"] = self._sampler(coefficients)
        if self.fixed.any():
            waves = [self.family.waves(key) for key in keys]
            forcing["boundary"] = self._sampler(waves, np.flatnonzero(self.fixed))
        return Forcing(**forcing)

    def _sampler(
        self,
        fields: Sequence[SmoothField],
        where: Indices | slice = slice(None),
        dtype: DTypeLike = float,
    ) -> Callable[[float], Floats]:
        """From a time to the fields' values (vertex, sample); zero except at `where`."""
        points = self.mesh.vertices[where]
        histories = [
            sines.history(f, points, dtype) if isinstance(f, PlaneWaves) else f.at(points)
            for f in fields
        ]

        def sample(time: float) -> Floats:
            values = np.zeros((self.mesh.vertex_count, len(fields)))
            values[where] = np.concatenate([history(np.array([time])) for history in histories]).T
            return values

        return sample

    def _smooth(self, u: Floats, kind: type[ImplicitSolver]) -> Floats:
        """Two short steps of heat flow, which fit a state to the creases and to an insulated rim.

        Otherwise waves would ring for ever, and the rim would have a layer too thin to resolve.
        """
        if kind not in self._smoothers:
            heat, duration = FiniteElements(self.mesh, Heat()), 0.2 / self.family.wavenumber**2
            self._smoothers[kind] = kind(heat, self.fixed, duration, "lagged")
        solver = self._smoothers[kind]
        solver.linearize(u, None)
        for _ in range(2):
            u = solver.solve(solver.system.weigh(u), u)
        return u

    @cached_property
    def _lane_integrator(self) -> Integrator:
        return lane_integrator(self.mesh, self.family.equation, self.fixed, self.integrator.step)


def _banded(mesh: Mesh, kept: Indices) -> tuple[Mesh, Indices]:
    """Renumbered, so that neighbours on the mesh are near each other in memory."""
    order = reverse_cuthill_mckee(mesh.adjacency, symmetric_mode=True)
    faces = (place := order.argsort())[mesh.faces]
    return Mesh(mesh.vertices[order], faces[faces.min(axis=1).argsort(kind="stable")]), place[kept]
