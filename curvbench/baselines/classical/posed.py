"""What `fem` and `simulator` do on a user's own problem."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats
from curvbench.core.errors import NotApplicable
from curvbench.datasets.inputs import Inputs, Problem
from curvbench.datasets.shapes import Domain
from curvbench.generators.simulated import refinements_of
from curvbench.manifolds.interpolation import interpolation
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes.base import COEFFICIENT, SOURCE
from curvbench.pdes.language.formula import TIME, Numbers
from curvbench.pdes.posed.problem import STATE, PosedProblem
from curvbench.solvers.posed.drive import Drive
from curvbench.solvers.posed.equilibrium import equilibrium
from curvbench.solvers.posed.frames import Frames
from curvbench.solvers.posed.refinement import Refinement
from curvbench.solvers.posed.system import PosedSystem, Systems
from curvbench.solvers.spaces.linear import CONSISTENT_SHARE

ROUNDING = 1e-6  # of a stored value


class PosedSolver:
    """It knows the formulas and is given their parameters, as an engineer's own solver would be.

    What the inputs hold beyond the formulas, such as a random field, it interpolates. When it is
    handed back its own last prediction, it goes on from its finer state.
    """

    def __init__(
        self, problem: Problem, refinements: int, mass: str = "lumped", curved: bool = False
    ) -> None:
        assert problem.posed is not None
        self.posed, self.dt = problem.posed, problem.dt
        self.refinements, self.mass, self.curved = refinements, mass, curved
        if refinements:
            refinements_of(problem.domains[0].mesh, refinements)  # It refuses too many.
        self._prepared = lru_cache(2)(self._prepare)
        self._last: tuple[Inputs, Floats, list[Run]] | None = None

    @staticmethod
    def candidates(problem: Problem, refinements: int) -> list[dict[str, Any]]:
        """A mesh file's truth is on its polyhedron, and a symbolic surface's is on that surface."""
        assert problem.posed is not None
        curved = {"curved": True} if refinements and problem.posed.is_symbolic else {}
        masses = ("lumped", "averaged") if refinements else CONSISTENT_SHARE
        return [{"mass": mass, **curved} for mass in masses]

    def predict(self, inputs: Inputs) -> Floats:
        shape, last, self._last = self._prepared(inputs.domain), self._last, None
        groups = [inputs.map(itemgetter(some)) for some in shape.systems.groups(len(inputs))]
        if self.dt is None:
            return shape.sample(equilibrium(shape.drive(some), len(some)) for some in groups)
        if last and _continues(last[0], last[1], inputs, self.posed):
            runs = last[2]
            if not _is_driven_alike(last[0], inputs):
                for run, some in zip(runs, groups, strict=True):
                    run.frames.drive = shape.drive(some, run.frames.system)
        else:
            runs = [
                Run(Frames(shape.drive(x), self.dt, self.refinements), shape.lift(x))
                for x in groups
            ]
        for run, some in zip(runs, groups, strict=True):
            run.u = run.frames.advance(run.u, _numbers(some, self.posed).get(TIME, 0.0))
        prediction = inputs.impose(shape.sample(run.u for run in runs))
        self._last = inputs, prediction.copy(), runs
        return prediction

    def _prepare(self, domain: Domain) -> "Shape":
        mesh = domain.moved_from or domain.mesh
        grid = Refinement.of(mesh, self.refinements)
        smooth = interpolation(mesh, grid.hats) if self.refinements else grid.hats
        if self.curved:
            grid = replace(grid, fine=Mesh(smooth @ mesh.vertices, grid.fine.faces))
        return Shape(Systems(self.posed, grid, self.mass), smooth, self.dt or 0.0)


@dataclass
class Run:
    """Samples that are solved together."""

    frames: Frames
    u: Floats  # (1, node, sample)


@dataclass(frozen=True, eq=False)
class Shape:
    """The way from a predictor's inputs to one refined mesh, and back."""

    systems: Systems
    smooth: sparse.csr_array  # interpolation (node, vertex)
    dt: float

    def lift(self, inputs: Inputs) -> Floats:
        """A state that is the start's formula at the vertices is taken for that everywhere."""
        grid, problem, u = self.systems.grid, self.systems.problem, inputs.fields[STATE][:, -1].T
        start, numbers = problem.fields[STATE], {**_numbers(inputs, problem), TIME: 0.0}
        if start.wavelengths or not numbers.keys() >= {*start.names}:
            return (self.smooth @ u)[None]
        stated = start(grid.fine.vertices, numbers)
        gap = u - stated[grid.kept]
        is_start = np.abs(gap).max(axis=0) <= ROUNDING * np.abs(u).max(axis=0)
        return np.where(is_start, stated + grid.hats @ gap, self.smooth @ u)[None]

    def sample(self, states: Iterable[Floats]) -> Floats:
        return np.concatenate([u[:, self.systems.grid.kept].T for u in states])

    def drive(self, inputs: Inputs, system: PosedSystem | None = None) -> Drive:
        grid, formulas = self.systems.grid, self.systems.problem.fields
        numbers, is_held = _numbers(inputs, self.systems.problem), inputs.domain.dirichlet

        def beyond_formula(name: str) -> Floats:
            return inputs.fields[name][:, -1].T - formulas[name](grid.coarse.vertices, numbers)

        def coefficient() -> Floats:
            stated = formulas[COEFFICIENT](grid.fine.vertices, numbers)
            return stated + grid.hats @ beyond_formula(COEFFICIENT)

        system = system or self.systems(numbers, coefficient() if COEFFICIENT in formulas else None)
        if not np.array_equal(system.fixed[grid.kept], is_held):
            raise NotApplicable(
                "A solver of this problem holds its --fixed regions, and no others."
            )
        stated = Drive(system, numbers).held(numbers.get(TIME, 0.0) + self.dt)[0, grid.kept]
        return Drive(
            system,
            numbers,
            extra_source=self.smooth @ beyond_formula(SOURCE) if SOURCE in formulas else 0.0,
            extra_fixed=grid.hats @ ((inputs.boundary[..., 0].T - stated) * is_held[:, None]),
        )


def _numbers(inputs: Inputs, problem: PosedProblem) -> Numbers:
    return {name: inputs.fields[name][:, -1, 0] for name in problem.numbers}


def _continues(last: Inputs, prediction: Floats, inputs: Inputs, problem: PosedProblem) -> bool:
    in_system = inputs.fields.keys() & {*problem.operator_numbers, COEFFICIENT}
    return (
        last.domain is inputs.domain
        and np.array_equal(prediction, inputs.current)
        and all(np.array_equal(last.fields[name], inputs.fields[name]) for name in in_system)
    )


def _is_driven_alike(last: Inputs, inputs: Inputs) -> bool:
    others = inputs.fields.keys() - {STATE}
    return np.array_equal(last.boundary, inputs.boundary) and all(
        np.array_equal(last.fields[name], inputs.fields[name]) for name in others
    )
