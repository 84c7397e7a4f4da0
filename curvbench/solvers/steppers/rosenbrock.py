"""Linearly implicit steps for a system: the W-method ROS34PW2 (Rang and Angermann, 2005).

It is L-stable, and of third order whatever stands in for the Jacobian. So one factorisation serves
many steps and eight samples: it is an IMEX method in whatever that leaves out.
"""

import math

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.pdes.language.formula import TIME
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.jacobian import Jacobian, Matrix
from curvbench.solvers.linalg.factors import Inverse
from curvbench.solvers.steppers.rkc import Update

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
FINEST = 2.0**-20  # of a frame
FACTORISATION = 60  # operations for each entry of a factor, about
KEPT_BYTES = 2**29  # of the factorisations that are kept, beside the latest


class Rosenbrock:
    """The matrix holds the constrained rows too, so it stays sparse."""

    order = 2  # of the estimate

    def __init__(self, discrete: Discrete, update: Update, dt: float) -> None:
        self.discrete, self._update, self.dt = discrete, update, dt
        self._part, problem = discrete.compiled.whole, discrete.problem
        self._is_forced = TIME in problem.numbers or problem.is_manufactured
        # A Jacobian that is the same for all samples and states keeps its factors with the shape.
        own: dict = {}
        self._kept = own if self._part.depends_on else discrete.conditions.kept.setdefault(dt, own)
        self._age, self._may_share = 0, True

    def suited(self, wanted: float, left: float) -> float:
        """A power of two, so that few lengths need factors, once the time is a multiple of one."""
        if (rest := left % FINEST) > 1e-12 and rest < FINEST - 1e-12:
            return rest
        share, left = (
            2.0 ** math.floor(math.log2(min(wanted, left) + 1e-12)),
            round(left / FINEST) * FINEST,
        )
        while left % share:
            share /= 2
        return share

    def rejected(self) -> None:
        if self._part.changes and self._age > YOUNG:
            self._kept.clear()

    def attempt(self, t: float, h: float, u: Floats, out: Floats) -> Floats:
        """A step, and an estimate of its error."""
        discrete, rate = self.discrete, self._rates(t, u)
        inverse, mass = self._inverse(h, u), discrete.grid.mass[:, None]
        capacities = self._kept[Matrix].capacities[: len(u)]
        inertia = (mass * capacities).astype(u.dtype)
        stages = discrete.scratch("stages", len(ALPHA) * len(u)).reshape(-1, *u.shape)
        nudge = float(np.finfo(u.dtype).eps) ** 0.4
        drift = (self._rates(t + nudge * h, u) - rate) / nudge if self._is_forced else None
        for i, (alphas, gammas) in enumerate(zip(ALPHA, GAMMAS, strict=True)):
            load = np.zeros((len(self._part), *u.shape[1:]), u.dtype)
            if i:
                state, past = _sums([alphas @ INVERSE, INVERSE[i] / h], stages[:i])
                rate = self._rates(t + alphas.sum() * h, u + state) - past
                for e in range(len(u)) if discrete.excess is not None else ():
                    load[e] -= discrete.excess @ (capacities[e] * past[e])
            rate = rate if drift is None else rate + gammas.sum() * drift
            load[: len(u)] += inertia * rate
            for one in (one for one in discrete.fixed if one.row < len(u)):
                load[one.row, one.nodes] = GAMMA * h * rate[one.row, one.nodes]
            stages[i] = discrete.solve(inverse, load)[: len(u)]
        change, error = _sums([WEIGHTS @ INVERSE, (WEIGHTS - EMBEDDED) @ INVERSE], stages)
        np.add(u, change, out=out)
        # A state at which the equations are not defined is no solution.
        return error + 0 * self._rates(t + h, out)

    def _rates(self, t: float, u: Floats) -> Floats:
        self._update(t, u)
        return self.discrete.evaluate(self.discrete.evolving, u)

    def _inverse(self, h: float, u: Floats) -> Inverse:
        discrete, kept, self._age = self.discrete, self._kept, self._age + 1
        if (
            h < self.dt / CRAWL
            and self._age > AGE // 2
            and self._may_share
            and self._part.depends_on
        ):
            self._may_share = False
            kept.clear()
        if not kept or (self._part.changes and self._age > AGE):
            jacobian, self._age = Jacobian(discrete, self._part, u), 0
            is_shared = jacobian.is_same_for_all or (self._may_share and jacobian.diffuses_alike)
            kept.clear()
            kept[Matrix] = jacobian.matrix(is_shared)
        if h not in kept:
            lengths = [x for x in kept if x is not Matrix]
            if lengths and 2 * kept[lengths[0]].factor.lower.nbytes * len(lengths) > KEPT_BYTES:
                del kept[max(lengths, key=lambda other: abs(math.log(other / h)))]
            is_evolving = np.arange(len(self._part))[:, None] < len(u)
            kept[h] = kept[Matrix].inverse(is_evolving / (GAMMA * h))
            discrete.work += FACTORISATION * len(kept[h].factor.rows) * bool(self._part.depends_on)
        return kept[h]


def _sums(weights: list[Floats], stages: Floats) -> Floats:
    factors = np.array(weights, stages.dtype)[:, : len(stages)]
    return (factors @ stages.reshape(len(stages), -1)).reshape(-1, *stages.shape[1:])
