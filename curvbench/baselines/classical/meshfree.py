from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import product
from typing import Any
from weakref import WeakKeyDictionary

from curvbench.baselines.predictor import Predictor
from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.samples import Inputs, Problem, Samples
from curvbench.datasets.schema import Domain
from curvbench.manifolds.stencils import Stencils, fit_stencils
from curvbench.solvers.chebyshev import ChebyshevScheme
from curvbench.solvers.collocation import Collocation
from curvbench.solvers.differences import Differences

TOLERANCES = (100.0, 3.0, 0.3, 0.0)  # At 0, no stencil is trusted.
THETAS = (0.0, 0.5, 1.0, 3.0, 8.0)

# Fitting is nearly all of the cost, so all candidates share it for as long as the shape lives.
_STENCILS: WeakKeyDictionary[Domain, list[Stencils]] = WeakKeyDictionary()


class Meshfree(Predictor):
    """One stabilised explicit step with RBF-FD stencils, fitted to the vertices round each vertex.

    A stencil whose misfit is past `tolerance` gives way to linear elements. `theta` damps the step
    at least as much as the θ-method's does.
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
        self._scheme = lru_cache(maxsize=2)(partial(_scheme, problem, self.tolerance, self.theta))

    def predict(self, inputs: Inputs) -> Floats:
        latest = {name: values[:, -1].T.copy() for name, values in inputs.fields.items()}
        difference = self._scheme(inputs.domain).difference(
            inputs.current.T.copy(),
            latest.get("f", 0.0),
            latest.get("a"),
            inputs.prescribed_change.T,
            (inputs.extrapolated - inputs.current).T,
        )
        return inputs.extrapolated + difference.T


def _scheme(problem: Problem, tolerance: float, theta: float, domain: Domain) -> ChebyshevScheme:
    assert problem.equation is not None
    assert problem.dt is not None
    if domain not in _STENCILS:
        _STENCILS[domain] = fit_stencils(domain.mesh)
    differences = Differences(domain.mesh, domain.dirichlet, _STENCILS[domain], tolerance)
    return ChebyshevScheme(Collocation(differences, problem.equation), problem.dt, theta)
