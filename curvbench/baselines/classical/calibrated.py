import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from curvbench.baselines.classical.marching import Marching, Solver
from curvbench.baselines.classical.rollouts import Rollouts
from curvbench.core.arrays import Floats
from curvbench.core.errors import NotApplicable
from curvbench.core.limits import require_count
from curvbench.datasets.inputs import Problem
from curvbench.datasets.reader import Dataset
from curvbench.datasets.samples import Samples
from curvbench.datasets.shapes import Domain
from curvbench.solvers.calibrated import SPLITTINGS
from curvbench.solvers.calibrated.diffusion import Diffusion
from curvbench.solvers.calibrated.fitting import fitted
from curvbench.solvers.linalg.simd import WIDTH
from curvbench.solvers.simulations.elements import require_affordable

# By level, the rounds of the fit: on how many blocks of eight trajectories each is.
ROUNDS = (
    (1, 1, 1, 2, 2, 2, 4, 4, 8, 8),
    (1, 1, 1, 2, 2, 2, 4, 4, 8, 8),
    (1, 1, 1, 1, 2, 2, 4),
    (1, 1, 1, 1, 2, 2),
)
SHARES = (0.6, 0.75, 0.8, 0.85)  # by level, of the steps that the equation and the mesh ask for
USUAL_REFINEMENTS = 1
FRAMES = 8  # of a trajectory, that are fitted


class Calibrated(Marching):
    """A coarse solver with a few constants that are fitted on the training data.

    It gets what a network gets, and the equation. `refinements` nodes are added to each edge.
    """

    needs = ("mesh", "physics")

    def __init__(self, *, refinements: int = USUAL_REFINEMENTS, is_fitted: bool = True) -> None:
        self.refinements, self.is_fitted = refinements, is_fitted

    @staticmethod
    def levels(dataset: Dataset) -> range:
        """The `refinements` that the cost probe times."""
        return range(len(ROUNDS) if type(dataset.problem.physics) in SPLITTINGS else 0)

    @classmethod
    def candidates(
        cls, problem: Problem, refinements: int = USUAL_REFINEMENTS
    ) -> Sequence[Mapping[str, Any]]:
        require_count("calibrated's refinements", refinements, 0, len(ROUNDS) - 1)
        if type(problem.physics) not in SPLITTINGS:
            raise NotApplicable("calibrated is not applicable: it needs Barkley's equations.")
        return [{"refinements": refinements, "is_fitted": x} for x in (False, True)]

    def fit(self, problem: Problem, train: Samples) -> None:
        self._meet(problem)
        rounds = ROUNDS[self.refinements] if self.is_fitted else ()
        sequences = islice(train.sequences(WIDTH), max(ROUNDS[self.refinements]))
        blocks = [Rollouts(list(islice(steps, FRAMES))) for steps in sequences]
        self.area = float(np.mean([x.domain.mesh.face_areas.mean() for x in blocks]))
        meshes = {domain: self._mesh(domain) for domain in {x.domain for x in blocks}}
        needed = [max(self._steps_for(mesh)) for mesh in meshes.values()]
        self.steps = math.ceil(SHARES[self.refinements] * np.median(needed))

        def errors(count: int, constants: Floats) -> Floats:
            solvers = (self._solver(meshes[x.domain], constants) for x in blocks[:count])
            return np.concatenate(list(map(Rollouts.errors, blocks, solvers)))

        with np.errstate(all="ignore"):
            self.constants = fitted(len(self.kind.constants), [partial(errors, n) for n in rounds])

    def save_to(self, path: Path) -> None:
        values = {"area": self.area, "steps": self.steps}
        values |= zip(self.kind.constants, self.constants, strict=True)
        save_file({name: np.array([x]) for name, x in values.items()}, path)

    def load_from(self, path: Path, problem: Problem) -> None:
        self._meet(problem)
        values = {name: x.item() for name, x in load_file(path).items()}
        self.area, self.steps = values["area"], values["steps"]
        self.constants = np.array([values[name] for name in self.kind.constants])

    @property
    def parameter_count(self) -> int:
        return len(self.constants) * self.is_fitted

    def _meet(self, problem: Problem) -> None:
        assert problem.physics
        self.physics: Any = problem.physics
        self.kind, self.dt = SPLITTINGS[type(problem.physics)], problem.dt or 0.0
        self.solve_by(
            lambda domain: self._solver(self._mesh(domain), self.constants),
            problem,
            self.refinements,
        )

    def _mesh(self, domain: Domain) -> Diffusion:
        return Diffusion(domain.mesh, self.refinements + 1, self.area)

    def _steps_for(self, mesh: Diffusion) -> tuple[float, float]:
        return self.kind.steps_for(self.physics, mesh, self.dt)

    def _solver(self, mesh: Diffusion, constants: Floats) -> Solver:
        """The constants hold for one length of step, so a finer mesh divides only diffusion's."""
        substeps = max(round(SHARES[self.refinements] * self._steps_for(mesh)[1] / self.steps), 1)
        require_affordable(self.steps * substeps)
        named = dict(zip(self.kind.constants, constants.tolist(), strict=True))
        return self.kind(self.physics, mesh, self.dt, (self.steps, substeps), named)
