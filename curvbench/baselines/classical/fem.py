from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any, get_args

from curvbench.baselines.classical.simulator import Simulator
from curvbench.baselines.predictor import Predictor
from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError, lookup
from curvbench.datasets.inputs import Inputs, Problem
from curvbench.datasets.samples import Samples
from curvbench.datasets.shapes import Domain
from curvbench.pdes.named import COEFFICIENT, SOURCE
from curvbench.solvers.spaces.linear import CONSISTENT_SHARE, FiniteElements, Linearisation
from curvbench.solvers.steppers.theta import ThetaScheme

# By the equation's order. For waves, 1/12 is Numerov's method and ¼ the trapezoidal rule. Beyond 1,
# θ damps the mesh's own error in the operator, which pays where the mesh is coarse.
THETAS = {1: (0.0, 0.25, 0.5, 1.0, 2.0, 4.0), 2: (0.0, 1 / 12, 0.25, 0.5, 1.0, 2.0)}
SECOND_ORDER = {"theta": 0.5, "linearisation": "newton"}  # and stable, on any mesh


class FEM(Predictor):
    """One step of linear surface finite elements, with the scheme chosen on validation data.

    (M + θ Δtᵏ J) δ = Δtᵏ (−L(u)u + M(r + fᵗ)), for a lumped, consistent or averaged mass M, and
    with J the stiffness at uᵗ (lagged) or the whole Jacobian there (newton).

    A user's own problem may have long frames, so there it takes as many steps as accuracy needs.
    """

    needs = ("mesh", "equation")
    solves_posed = True

    def __init__(
        self, *, mass: str = "lumped", theta: float = 0.5, linearisation: Linearisation = "newton"
    ) -> None:
        lookup("linearisation", linearisation, dict.fromkeys(get_args(Linearisation)))
        if not isinstance(theta, int | float) or not theta >= 0:
            raise CurvbenchError(f"fem's theta must be a number, at least 0, not {theta!r}.")
        self.mass, self.theta, self.linearisation = mass, theta, linearisation

    @classmethod
    def candidates(cls, problem: Problem) -> Sequence[Mapping[str, Any]]:
        if problem.posed:
            return [{"mass": mass} for mass in CONSISTENT_SHARE]
        assert problem.equation is not None
        elements = FiniteElements(problem.domains[0].mesh, problem.equation)
        linear = elements.has_linear_diffusion and not elements.has_explicit
        kinds = ["lagged"] if linear else ["lagged", "newton"]
        return [
            {"mass": mass, "theta": theta, "linearisation": kind}
            for mass, theta, kind in product(
                CONSISTENT_SHARE, THETAS[problem.equation.order], kinds
            )
            if theta or kind == "lagged"
        ]

    def fit(self, problem: Problem, train: Samples) -> None:
        self._meet(problem)
        if self._simulator:
            self._simulator.fit(problem, train)

    def save_to(self, path: Path) -> None:
        if self._simulator:
            self._simulator.save_to(path)

    def load_from(self, path: Path, problem: Problem) -> None:
        self._meet(problem)
        if self._simulator:
            self._simulator.load_from(path, problem)

    def _meet(self, problem: Problem) -> None:
        self._simulator = None
        if problem.posed:
            if [self.theta, self.linearisation] != [*SECOND_ORDER.values()]:
                raise CurvbenchError(
                    "On your own problem fem chooses its steps: give it only mass."
                )
            self._simulator = Simulator(refinements=0, settings={"mass": self.mass})
        scheme = partial(_scheme, problem, self.mass, self.theta, self.linearisation)
        self._scheme = lru_cache(maxsize=2)(scheme)

    def predict(self, inputs: Inputs) -> Floats:
        if self._simulator:
            return self._simulator.predict(inputs)
        latest = {name: values[:, -1].T for name, values in inputs.fields.items()}
        difference = self._scheme(inputs.domain).difference(
            inputs.current.T,
            latest.get(SOURCE, 0.0),
            latest.get(COEFFICIENT),
            inputs.prescribed_change.T,
        )
        return inputs.extrapolated + difference.T


def _scheme(
    problem: Problem, mass: str, theta: float, kind: Linearisation, domain: Domain
) -> ThetaScheme:
    assert problem.equation is not None
    assert problem.dt is not None
    elements = FiniteElements(domain.mesh, problem.equation, mass)
    return ThetaScheme(elements, domain.dirichlet, problem.dt, theta, kind)
