from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from safetensors.numpy import load_file, save_file

from curvbench.baselines.predictor import Predictor
from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.inputs import Inputs, Problem
from curvbench.datasets.samples import Samples
from curvbench.datasets.shapes import Domain
from curvbench.manifolds.stencils import Stencils, fit_stencils
from curvbench.pdes.named import COEFFICIENT, SOURCE
from curvbench.solvers.spaces.collocation import Collocation
from curvbench.solvers.spaces.differences import Differences
from curvbench.solvers.steppers.chebyshev import ChebyshevScheme
from curvbench.solvers.steppers.screening import screened

TOLERANCES = (100.0, 3.0, 0.3, 0.0)  # At 0, no stencil is trusted.
THETAS = (0.0, 0.5, 1.0, 3.0, 8.0)

# Fitting is most of the cost, so all candidates share it for as long as the shape lives.
_STENCILS: WeakKeyDictionary[Domain, list[Stencils]] = WeakKeyDictionary()


class Meshfree(Predictor):
    """One stabilised explicit step with RBF-FD stencils, fitted to the vertices round each vertex.

    Linear elements stand in for a stencil that is unstable, or whose misfit reaches `tolerance`.
    `theta` damps the step at least as much as the θ-method's does.
    """

    needs = ("mesh", "equation")

    def __init__(self, *, tolerance: float = 100.0, theta: float = 0.0) -> None:
        for name, value in (("tolerance", tolerance), ("theta", theta)):
            if not isinstance(value, int | float) or not 0 <= value <= 100:
                raise CurvbenchError(f"meshfree's {name} must be from 0 to 100, not {value!r}.")
        self.tolerance, self.theta = tolerance, theta

    @classmethod
    def candidates(cls, problem: Problem) -> Sequence[Mapping[str, Any]]:
        return [{"tolerance": x, "theta": theta} for x, theta in product(TOLERANCES, THETAS)]

    def fit(self, problem: Problem, train: Samples) -> None:
        self._meet(problem, _high_diffusivity(problem, next(train.batches(8)).inputs))

    def save_to(self, path: Path) -> None:
        save_file({"diffusivity": np.array([self._diffusivity])}, path)

    def load_from(self, path: Path, problem: Problem) -> None:
        self._meet(problem, load_file(path)["diffusivity"].item())

    def _meet(self, problem: Problem, diffusivity: float) -> None:
        scheme = partial(_scheme, problem, self.tolerance, self.theta, diffusivity)
        self._scheme, self._diffusivity = lru_cache(maxsize=2)(scheme), diffusivity

    def predict(self, inputs: Inputs) -> Floats:
        latest = _latest(inputs)
        difference = self._scheme(inputs.domain).difference(
            inputs.current.T.copy(),
            latest.get(SOURCE, 0.0),
            latest.get(COEFFICIENT),
            inputs.prescribed_change.T,
            (inputs.extrapolated - inputs.current).T,
        )
        return inputs.extrapolated + difference.T


def _scheme(
    problem: Problem, tolerance: float, theta: float, diffusivity: float, domain: Domain
) -> ChebyshevScheme:
    assert problem.equation is not None
    assert problem.dt is not None
    if tolerance and domain not in _STENCILS:
        _STENCILS[domain] = fit_stencils(domain.mesh)
    trusted = [fit.where(fit.misfit < tolerance) for fit in _STENCILS.get(domain, [])]
    differences = Differences(domain.mesh, domain.dirichlet, trusted)
    order = problem.equation.order
    stable = screened(differences, order, problem.dt * diffusivity ** (1 / order), theta)
    return ChebyshevScheme(Collocation(stable, problem.equation), problem.dt, theta)


def _high_diffusivity(problem: Problem, inputs: Inputs) -> float:
    """One that these inputs seldom pass."""
    assert problem.equation is not None
    differences = Differences(inputs.domain.mesh, inputs.domain.dirichlet, [])
    stiffness = Collocation(differences, problem.equation).stiffness(
        inputs.current.T, _latest(inputs).get(COEFFICIENT)
    )
    return float(np.quantile(stiffness.diffusivity, 0.95))


def _latest(inputs: Inputs) -> dict[str, Floats]:
    return {name: values[:, -1].T.copy() for name, values in inputs.fields.items()}
