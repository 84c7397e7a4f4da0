"""From one frame to the next, in as many steps as accuracy needs."""

import math
from contextlib import suppress

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.pdes.language.formula import TIME
from curvbench.solvers.discrete import Discrete, Forcing, Values, in_lanes
from curvbench.solvers.stabilisation import Stabilisation
from curvbench.solvers.steppers.newton import ROUND_OFF, Newton, NoSolution
from curvbench.solvers.steppers.rosenbrock import Rosenbrock
from curvbench.solvers.systems.chebyshev import Chebyshev, TooStiff
from curvbench.solvers.systems.factors import Singular

MAX_STEPS = 20_000  # in a frame
SHORTEST = 2.0**-20  # of a frame. At a jump, or as a field leaves zero, a few such steps may err.
LAPSES = 50  # of that kind, in a frame
FORCED = 1 / 16  # of a frame: the longest step if anything depends on t, which might be a pulse
SETTLED = 0.01  # of a field's change in a frame: a smaller variation is not resolved any better
NEWTON_SHARE = 0.01  # of the tolerance


class BlowUp(CurvbenchError):
    pass


class Evolution:
    """Steps are explicit while all fields diffuse and react mildly, and else linearly implicit.

    Each step's error is within `tolerance` of how much each field varies over the surface.
    """

    def __init__(self, discrete: Discrete, start: Values, dt: float, tolerance: float) -> None:
        self.discrete, self.dt, self.tolerance = discrete, dt, tolerance
        self.newton = Newton(discrete, NEWTON_SHARE * tolerance) if discrete.constrained else None
        self.time, self.state = 0.0, started(discrete, start)
        has_waves = 2 in discrete.problem.system.orders.values()
        self.method: Chebyshev | Rosenbrock = Chebyshev(discrete, self.rates)
        if has_waves or discrete.constrained:
            self.method = Rosenbrock(discrete, self.rates, dt)
        self._longest = FORCED if TIME in discrete.problem.numbers else 1.0
        self._wanted = min(1 / 8, self._longest)
        self._largest = np.zeros(1)
        self._stabilisation: Stabilisation | None = None

    def drive(self, forcing: Forcing) -> None:
        """From now on. Only what depends on the time may differ from before."""
        self.time = 0.0
        self.discrete.drive(forcing)

    def rates(self, t: float, state: Floats) -> Floats:
        self.discrete.at(t)
        if self.newton:
            self.newton.solve(state)
        rates = self.discrete.evaluate(self.discrete.evolving, state)
        if self._stabilisation:
            self._stabilisation.add_to(rates, state)
        return rates

    def rate(self) -> Floats:
        """Now, with the constrained fields brought up to date."""
        with np.errstate(all="ignore"), suppress(NoSolution):
            if np.isfinite(rate := self.rates(self.time, self.state)).all():
                return rate
        raise BlowUp(
            f"The equations are not finite, or have no solution, at t = {self._now:.4g}. Keep "
            "denominators, roots and logarithms away from zero, for the --initial values too."
        )

    @np.errstate(all="ignore")
    def advance(self) -> None:
        if self.discrete.compiled.carried:
            self.rate()
            self._stabilisation = Stabilisation(self.discrete, self.state)
        try:
            self.state = self._frame()
        except TooStiff:
            self.method = Rosenbrock(self.discrete, self.rates, self.dt)
            self.state = self._frame()
        self.time += self.dt

    def _frame(self) -> Floats:
        discrete, method, u, rate = self.discrete, self.method, self.state, self.rate()
        left, lapses, constraints = 1.0, 0, discrete.constraints.copy()
        for _ in range(MAX_STEPS):
            share, t = method.suited(self._wanted, left), self.time + (1 - left) * self.dt
            try:
                after, later, error = method.attempt(t, share * self.dt, u, rate)
                excess = self._excess(error, after, later)
            except (NoSolution, Singular):
                excess = np.inf
            factor = np.clip(0.85 * max(excess, 1e-9) ** (-1 / (1 + method.order)), 0.1, 4)
            self._wanted = np.clip(share * factor, SHORTEST, self._longest).item()
            is_lapse = excess > 1 and share <= SHORTEST
            if (lapses := lapses + is_lapse) > LAPSES or (is_lapse and np.isinf(excess)):
                break
            if excess > 1 and not is_lapse:
                method.rejected()
                discrete.constraints[:] = constraints
                continue
            u, rate, constraints[:] = after, later, discrete.constraints
            if excess <= 1:  # A step that is cut short to fit says nothing against a longer one.
                self._wanted = max(self._wanted, min(share, self._longest))
            discrete.impose(u)
            if (left := left - share) < SHORTEST / 4:
                return u
        raise BlowUp(
            f"The solution blew up, or needs over {MAX_STEPS:,} steps in a frame, by t = "
            f"{self._now + (1 - left) * self.dt:.4g}. Check the signs and the sizes of the terms, "
            "or use a smaller --dt and fewer --steps."
        )

    def _excess(self, error: Floats, after: Floats, rate: Floats) -> float:
        """The largest error over what is allowed. It is infinite if anything is not finite."""
        grid = self.discrete.grid
        variations = grid.variations(after)
        sizes = np.maximum(variations, SETTLED * self.dt * np.abs(grid.shares @ rate))
        floor = ROUND_OFF * grid.norms(after) + np.finfo(float).tiny
        allowed = self.tolerance * np.maximum(sizes, SETTLED * self._largest) + floor
        if (excess := (grid.norms(error) / allowed).max()) <= 1:
            self._largest = np.maximum(self._largest, variations)
        return float(excess) if np.isfinite(excess + rate.sum()) else math.inf

    @property
    def _now(self) -> float:
        return self.discrete.forcing.numbers[TIME][0] + self.time


def started(discrete: Discrete, start: Values) -> Floats:
    """The state, with the conditions imposed. A constrained field's value is a first guess."""
    state = np.zeros((len(discrete.evolving), *discrete.others.shape[1:]))
    for row, values in zip(discrete.compiled.unknowns, discrete.rows(state), strict=False):
        values[:] = in_lanes(start[row]) if row in start else 0
    discrete.impose(state)
    return state


def at_vertices(discrete: Discrete, state: Floats) -> dict[str, Floats]:
    """Each predicted field (sample, vertex), by its name in a dataset."""
    rows = dict(zip(discrete.compiled.rows, discrete.rows(state), strict=True))
    vertices, samples = discrete.grid.nodes.of_vertices, discrete.forcing.samples
    return {name: rows[row][vertices, :samples].T for name, row in discrete.problem.state.items()}
