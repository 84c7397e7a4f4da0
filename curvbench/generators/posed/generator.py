"""The truth of a posed problem: linear elements on a refined mesh, sampled at the vertices."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np
from threadpoolctl import threadpool_limits

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError, Flaw
from curvbench.core.limits import MAX_TRAJECTORY_VALUES
from curvbench.core.progress import progress
from curvbench.datasets.fields import Field
from curvbench.datasets.schema import Header, Split
from curvbench.datasets.shapes import Domain
from curvbench.datasets.source import Trajectory
from curvbench.datasets.streams import variable_names
from curvbench.generators.generator import Generator
from curvbench.generators.polyhedra import length_unit_of
from curvbench.generators.posed import checks
from curvbench.generators.posed.recipe import PosedRecipe
from curvbench.generators.problems.draws import Draws
from curvbench.generators.simulated import refinements_of
from curvbench.generators.stored import Key
from curvbench.pdes.base import COEFFICIENT, SOURCE, State
from curvbench.pdes.language.formula import TIME
from curvbench.pdes.posed.conditions import place, require_agreement
from curvbench.pdes.posed.problem import STATE
from curvbench.solvers.posed.drive import Drive
from curvbench.solvers.posed.equilibrium import equilibrium
from curvbench.solvers.posed.factors import LANES
from curvbench.solvers.posed.frames import Frames
from curvbench.solvers.posed.refinement import Refinement
from curvbench.solvers.posed.system import Systems

ESTIMATE_TRAJECTORIES = 4
UNIFORM = 1e-10  # of a frame's size: a variation below this is round-off
DIFFUSION_TIMES = 0.01  # of area / κ, in a frame by default


class PosedGenerator(Generator):
    recipe: PosedRecipe

    def prepare(self) -> None:
        recipe, self.surface = self.recipe, self.recipe.shape.symbolic_surface
        given = self.polyhedron.original if self.polyhedron else None
        reference = self.surface.mesh() if self.surface else given
        assert reference is not None
        self.mesh = self.surface.mesh(recipe.resolution) if self.surface else reference
        self.area, self.refinements = reference.area, refinements_of(self.mesh, recipe.refinements)
        self.problem = problem = recipe.problem(self.area)
        self.draws = Draws(problem, reference, recipe.seed)
        self.dt = None if recipe.steady else recipe.dt or self._usual_dt()
        self.times = np.arange(recipe.frames) * (self.dt or 0.0)
        self.fields = [Field(STATE, moves=not recipe.steady)]
        self.fields += [Field(n, moves=x.moves) for n, x in problem.fields.items() if n != STATE]
        self.fields += [Field(name, "number", name == TIME) for name in problem.numbers]
        self._systems = lru_cache(1)(self._systems_at)

    def chunks(self) -> Iterable[range]:
        return sorted({self._chunk_of(row) for row in range(len(self.split))}, key=min)

    def made(self, rows: Sequence[int]) -> list[Trajectory]:
        """Always in whole chunks, whose samples Newton's method takes together."""
        made: dict[int, Trajectory] = {}
        for chunk in {self._chunk_of(row) for row in rows}:
            made |= zip(chunk, super().made(chunk), strict=True)
        return [made[row] for row in rows]

    def domains(self, keys: Sequence[Key]) -> list[Domain]:
        return [self._domain(key) for key in keys[: None if self.problem.has_moving_regions else 1]]

    def trajectories(self, keys: Sequence[Key]) -> dict[str, Floats]:
        made = self.draws.numbers(keys) | {TIME: np.tile(self.times, (len(keys), 1))}
        if self.problem.varies:
            made[STATE] = self._solution(keys, self.refinements, self.refinements)
        else:
            made[STATE] = self._checked[0].repeat(len(keys), axis=0)
        for name in self.problem.fields.keys() - {STATE}:
            times = self.times if self.problem.fields[name].moves else [0.0]
            frames = [self.draws.field(name, keys, self.mesh.vertices, time).T for time in times]
            made[name] = np.stack(frames, axis=1)
        return made

    @property
    def error(self) -> checks.Estimate:
        return self._checked[1]

    @cached_property
    def _checked(self) -> tuple[Floats, checks.Estimate]:
        """The first trajectories, and their error."""
        self._domain(first := Key(Split.TRAIN, 0))  # Its conditions are checked before any solve.
        count, own = ESTIMATE_TRAJECTORIES if self.problem.varies else 1, self.refinements
        keys, solved = [first._replace(position=i) for i in range(count)], []
        # The truth's steps and shorter ones, on the coarsest of three meshes; then the other two.
        plan = (own - 2, own + 2, 4), (own - 2, own), (own - 1, own), (own, own)
        with threadpool_limits(1), progress("Checking the truth", len(plan)) as advance:
            for settings in plan:
                solved.append(self._solution(keys, *settings))
                advance()
        return solved[-1], checks.estimate(solved, self.mesh.vertex_areas)

    @cached_property
    def flaws(self) -> list[Flaw]:
        if self.recipe.probe:  # The dataset that it varies has given the warnings.
            return []
        return [*checks.of_accuracy(self.error, bool(self.surface)), *self._of_usefulness()]

    @cached_property
    def header(self) -> Header:  # type: ignore[override]
        recipe, polyhedron, moves = self.recipe, self.polyhedron, not self.recipe.steady
        names = [field.name for field in self.fields]
        surface = polyhedron.name if polyhedron else recipe.surface or "custom"
        return Header(
            name=recipe.dataset_name(surface, recipe.pde),
            fingerprint=recipe.fingerprint,
            recipe=recipe.to_attributes(),
            inputs=names if moves else names[1:],
            targets=[STATE],
            window=int(moves),
            order=int(moves),
            dt=self.dt,
            posed=recipe.settings(self.area),
            estimated_error={"state": self.error.size},
            length_unit=length_unit_of(self.area),
            repairs=polyhedron.repairs if polyhedron else None,
            protocol=recipe.protocol,
            rollout=moves,
            variables=variable_names(names),
            note=" ".join(flaw.message.partition(". ")[0] + "." for flaw in self.flaws) or None,
        )

    def _chunk_of(self, row: int) -> range:
        """It fills the lanes, unless so many trajectories are too large to hold together."""
        size = min(LANES, MAX_TRAJECTORY_VALUES // (len(self.times) * self.vertex_count))
        first = row - self.keys([row])[0].position % size
        return range(first, min(first + size, self.split.searchsorted(self.split[row], "right")))

    def _of_usefulness(self) -> Iterator[Flaw]:
        """Of one trajectory, which is a solve and no benchmark, nothing is asked."""
        if len(self.split) > 1:
            yield from checks.of_usefulness(self._checked[0], self.mesh.vertex_areas, self.dtype)

    def _domain(self, key: Key) -> Domain:
        mesh, problem = self.mesh, self.problem
        numbers = {**self.draws.numbers([key]), TIME: self.times}
        require_agreement(place(problem.conditions, mesh, numbers), mesh, numbers)
        for name, formula in problem.fields.items():
            formula.require_no_pole(mesh.vertices, numbers | ({TIME: 0.0} if name == STATE else {}))
        is_held, _ = problem.held(mesh, numbers)
        if is_held.all():
            raise CurvbenchError("--fixed holds every vertex, which leaves nothing to solve for.")
        return Domain(mesh, mesh.vertex_areas, is_held)

    def _systems_at(self, refinements: int) -> Systems:
        if self.surface is None:
            return Systems(self.problem, Refinement.of(self.mesh, refinements))
        finer = self.surface.refine(self.recipe.shape.resolution_or_default, refinements)
        return Systems(self.problem, Refinement(self.mesh, refinements, *finer))

    def _solution(
        self, keys: Sequence[Key], refinements: int, level: int, least: int = 1
    ) -> Floats:
        """(trajectory, time, vertex). `level` and `least` set the steps, as in `Frames`."""
        systems = self._systems(refinements)
        groups = [keys[some] for some in systems.groups(len(keys))]
        return _levelled(np.concatenate([self._solved(systems, x, level, least) for x in groups]))

    def _solved(self, systems: Systems, keys: Sequence[Key], level: int, least: int) -> Floats:
        draws, points, kept = self.draws, systems.grid.fine.vertices, systems.grid.kept
        numbers = draws.numbers(keys)
        a = draws.field(COEFFICIENT, keys, points) if COEFFICIENT in self.problem.fields else None
        drive = Drive(systems(numbers, a), numbers, draws.noises(SOURCE, keys, points))
        if self.dt is None:
            return equilibrium(drive, len(keys))[:, kept].transpose(2, 0, 1)
        u, frames = draws.field(STATE, keys, points)[None], Frames(drive, self.dt, level, least)
        states = [u[0, kept]]
        for time in self.times[:-1]:
            u = frames.advance(u, time)
            states.append(u[0, kept])
        return np.transpose(states, (2, 0, 1))

    def _usual_dt(self) -> float:
        """A share of the time in which heat crosses the surface, to one digit."""
        equation, (u, _, slope, a) = self.problem.equation, State()
        start = self.draws.field(STATE, [Key(Split.TRAIN, 0)], self.mesh.vertices)
        middles = {name: sum(span) / 2 for name, span in self.problem.ranges.items()}
        size = np.abs(start).max() or 1
        (kappa,), _ = self.problem.equations(middles)[0].terms()
        typical = kappa.subs({u: size, slope: size / self.area**0.5, a: 1})
        if not (equation.natural_step or typical.is_positive):
            raise CurvbenchError("Give --dt, the time between the stored frames.")
        return equation.natural_step or float(f"{DIFFUSION_TIMES * self.area / float(typical):.0e}")


def _levelled(frames: Floats) -> Floats:
    """A uniform frame is made exactly so, or a score would be relative to its round-off."""
    is_uniform = np.ptp(frames, axis=-1) < UNIFORM * np.abs(frames).max(axis=-1)
    return np.where(is_uniform[..., None], frames[..., :1], frames)
