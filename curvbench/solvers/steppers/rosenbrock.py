"""Linearly implicit steps for a system: the W-method ROS34PW2 (Rang and Angermann, 2005).

It is L-stable, and of third order whatever stands in for the Jacobian. So one factorisation serves
many steps and eight samples: it is an IMEX method in whatever that leaves out.
"""

import math

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats
from curvbench.pdes.language.formula import TIME
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.jacobian import Jacobian
from curvbench.solvers.linalg.simd import WIDTH
from curvbench.solvers.systems.chebyshev import Rates
from curvbench.solvers.systems.factors import Factors

GAMMA = 0.435866521508459
ALPHA = np.array(
    [
        [0, 0, 0, 0],
        [2 * GAMMA, 0, 0, 0],
        [0.84457060015369423, -0.11299064236484185, 0, 0],
        [0, 0, 1, 0],
    ]
)
GAMMAS = GAMMA * np.eye(4) + [
    [0, 0, 0, 0],
    [-2 * GAMMA, 0, 0, 0],
    [-0.90338057013044082, 0.054180672388095326, 0, 0],
    [0.24212380706095346, -1.2232505839045147, 0.54526025533510214, 0],
]
WEIGHTS = (ALPHA + GAMMAS)[-1]
EMBEDDED = np.array([0.37810903145819369, -0.096042292212423178, 0.5, GAMMA / 2])
# In the variables Γk, a stage needs no product with the Jacobian.
INVERSE = np.linalg.inv(GAMMAS)

AGE = 64  # steps, after which a Jacobian that changes is taken again
YOUNG = 8  # steps, within which it is not to blame for a failure
CRAWL = 256  # steps in a frame, past which each sample gets its own
KEPT_NODES = 600_000  # over the factorisations that are kept


class Rosenbrock:
    """The matrix holds the constrained rows too, so it stays sparse."""

    order = 2  # of the estimate

    def __init__(self, discrete: Discrete, rates: Rates, dt: float) -> None:
        self.discrete, self.rates, self.dt = discrete, rates, dt
        compiled, problem = discrete.compiled, discrete.problem
        self._part, self._factors = range(len(compiled.unknowns)), dict[float, Factors]()
        moving = {TIME, *(row for row, formula in problem.known.items() if formula.moves)}
        self._changes = bool(
            compiled.jacobian_depends_on(self._part) & {*compiled.unknowns, *moving}
        )
        self._is_forced = TIME in problem.numbers or problem.is_manufactured
        self._matrices, self._age, self._may_share = list[sparse.csr_array](), 0, True

    def suited(self, wanted: float, left: float) -> float:
        """A power of two, so that few lengths need factors."""
        share = 2.0 ** math.floor(math.log2(min(wanted, left)))
        while left % share:
            share /= 2
        return share

    def rejected(self) -> None:
        if self._changes and self._age > YOUNG:
            self._matrices = []

    def attempt(self, t: float, h: float, u: Floats, rate: Floats) -> tuple[Floats, Floats, Floats]:
        """The new state, its rate, and an estimate of its error."""
        factors, stages = self._factorized(t, h, u), np.zeros((len(ALPHA), *u.shape))
        load, drift = np.zeros((len(self._part), *u.shape[1:])), np.zeros_like(u)
        if self._is_forced:
            drift = (self.rates(t + 1e-6 * h, u) - rate) / 1e-6
        for i, (alphas, gammas) in enumerate(zip(ALPHA, GAMMAS, strict=True)):
            if i:
                rate = self.rates(
                    t + alphas.sum() * h, u + np.tensordot(alphas @ INVERSE, stages, 1)
                )
            load[: len(u)] = (
                rate + gammas.sum() * drift - np.tensordot(INVERSE[i, :i] / h, stages[:i], 1)
            )
            stages[i] = factors.solve(load)[: len(u)]
        step, error = np.tensordot(np.array([WEIGHTS, WEIGHTS - EMBEDDED]) @ INVERSE, stages, 1)
        return (after := u + step), self.rates(t + h, after), error

    def _factorized(self, t: float, h: float, u: Floats) -> Factors:
        discrete, self._age = self.discrete, self._age + 1
        if h < self.dt / CRAWL and self._age > AGE // 2 and self._may_share:
            self._may_share, self._matrices = False, []
        if not self._matrices or (self._changes and self._age > AGE):
            self.rates(t, u)  # The constrained rows may be those of a failed step.
            jacobian = Jacobian(discrete, self._part, u)
            is_shared = jacobian.is_same_for_all or (self._may_share and jacobian.diffuses_alike)
            self._matrices, self._factors, self._age = jacobian.matrices(is_shared), {}, 0
        if h not in self._factors:
            size = self._matrices[0].shape[0]
            if len(self._factors) > max(KEPT_NODES // (size * len(self._matrices)), 1):
                del self._factors[max(self._factors, key=lambda other: abs(math.log(other / h)))]
            inertia = sparse.diags_array((np.arange(size) < u.size // WIDTH) / (GAMMA * h))
            matrices = [(inertia - x).tocsr() for x in self._matrices]
            self._factors[h] = Factors(matrices, discrete.grid.elimination_order)
        return self._factors[h]
