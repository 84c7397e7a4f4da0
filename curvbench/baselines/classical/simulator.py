from collections.abc import Mapping, Sequence
from typing import Any

from curvbench.baselines.classical.marching import Marching
from curvbench.baselines.classical.posed import PosedSolver
from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.core.limits import require_count
from curvbench.datasets.inputs import Inputs, Problem
from curvbench.datasets.reader import Dataset
from curvbench.datasets.samples import Samples
from curvbench.datasets.shapes import Domain
from curvbench.generators.core_suite.recipe import MAX_REFINEMENTS
from curvbench.generators.simulated import refinements_of
from curvbench.solvers.simulations import simulation_of
from curvbench.solvers.simulations.base import Simulation

USUAL_REFINEMENTS = 2


class Simulator(Marching):
    """A real solver for the core tasks and your own problems. `refinements` is its level.

    It gets what a network gets, and the equation.
    """

    needs = ("mesh", "physics")
    solves_posed = solves_systems = True

    def __init__(
        self, *, refinements: int = USUAL_REFINEMENTS, settings: Mapping[str, Any] | None = None
    ) -> None:
        if not isinstance(settings, Mapping | None):
            raise CurvbenchError(f"simulator's settings must be a dictionary, not {settings!r}.")
        self.refinements, self.settings = refinements, settings or {}

    @staticmethod
    def levels(dataset: Dataset) -> range:
        """The `refinements` that the cost probe times. A posed problem's stop at its truth's."""
        if physics := dataset.problem.physics:
            return range(simulation_of(physics).rungs)
        if dataset.problem.system:
            truth = dataset.header.recipe["refinements"]
            return range(Simulation.rungs if truth is None else min(truth + 1, Simulation.rungs))
        truth = refinements_of(dataset.domains[0].mesh, dataset.header.recipe.get("refinements"))
        return range(min(truth + 1, Simulation.rungs))

    @classmethod
    def candidates(
        cls, problem: Problem, refinements: int = USUAL_REFINEMENTS
    ) -> Sequence[Mapping[str, Any]]:
        require_count("simulator's refinements", refinements, 0, MAX_REFINEMENTS)
        if problem.physics:
            offered = simulation_of(problem.physics).candidates(refinements)
        elif problem.system:
            offered = [{}]
        else:
            offered = PosedSolver.candidates(problem, refinements)
        return [{"refinements": refinements, "settings": settings} for settings in offered]

    def fit(self, problem: Problem, train: Samples) -> None:
        self._posed: Any = problem.posed and PosedSolver(problem, self.refinements, **self.settings)
        if problem.system:
            from curvbench.baselines.classical.systems import SystemSolver  # slow to import

            self._posed = SystemSolver(problem, self.refinements, **self.settings)
            self._posed.loosen(train)
        if problem.physics is None:
            return
        physics, kind = problem.physics, simulation_of(problem.physics)

        def prepared(domain: Domain) -> Simulation:
            return kind(physics, domain.mesh, problem.dt or 0.0, self.refinements, **self.settings)

        self.solve_by(prepared, problem, self.refinements)

    def predict(self, inputs: Inputs) -> Floats:
        return self._posed.predict(inputs) if self._posed else super().predict(inputs)
