"""From one stored frame to the next, in as many steps as accuracy needs."""

from contextlib import suppress

import numpy as np

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.core.errors import CurvbenchError
from curvbench.pdes.base import State
from curvbench.pdes.language.formula import TIME
from curvbench.solvers.posed.drive import Drive
from curvbench.solvers.steppers.imex import GAMMA, SimulationFailed

TOLERANCE = 0.01  # of a frame, on the unrefined mesh
MAX_STEPS = 2048  # in a frame
MAX_ITERATIONS = 25  # of Newton's method. Past them, a shorter step is quicker.
SETTLED = 0.01  # of the change: a smaller variation is not resolved any better
NEWTON_SHARE = 0.03  # of the tolerance
ROUND_OFF = 1e-11  # of the state
GLANCES, GLANCED_POINTS = 256, 32  # at the forcing in each frame


class Frames:
    """A frame is taken in n and in 2n steps of the L-stable SDIRK2 (Alexander, 1977).

    The two are extrapolated, and n doubles until they agree, or two extrapolations do. Only a
    frame's end is compared, where a rough start has been damped, so no step need resolve the mesh's
    fastest modes. Each sample has an n of its own, so it hardly depends on those solved with it.
    """

    def __init__(self, drive: Drive, dt: float, level: int, least: int = 1) -> None:
        """The tolerance falls with each `level` as the error in space does, and n ≥ `least`."""
        self.drive, self.system, self.dt = drive, drive.system, dt
        self.tolerance, self._least = TOLERANCE / 4**level, least
        self._steps: Indices | int = 1  # with which to begin the next frame
        self._failure: CurvbenchError | None = None
        free = self.system.grid.fine.vertex_areas * ~self.system.fixed
        self._shares = free / free.sum()

    @np.errstate(all="ignore")
    def advance(self, u: Floats, time: Floats | float) -> Floats:
        """States are (1, node, sample), and each sample may have a time of its own."""
        least = np.maximum(self._steps, self._least_steps(u, time))
        after, found, steps = np.empty_like(u), np.zeros_like(least), int(least.min())
        coarse, earlier = self._march(u, time, steps), np.full_like(u, np.nan)
        while 2 * steps <= MAX_STEPS:
            fine = self._march(u, time, 2 * steps)
            best, allowed = fine + (fine - coarse) / 3, self._allowed(u, fine)
            for begun, gap in ((steps, best - fine), (steps // 2, best - earlier)):
                excess = self._norms(gap) / allowed
                is_done = (found == 0) & (least <= begun) & (excess <= 1)
                np.copyto(after, best, where=is_done)
                found[is_done] = np.where(excess < 0.2, max(begun // 2, 1), begun)[is_done]
            if found.all():
                self._steps = found
                return after
            coarse, earlier, steps = fine, best, 2 * steps
        raise self._failure or SimulationFailed(
            f"blew up, or needs over {MAX_STEPS:,} steps, in the frame after t = {np.min(time):g}"
        )

    def _allowed(self, before: Floats, after: Floats) -> Floats:
        """Each sample's error: a share of its change, or of its variation if that is less."""
        change, variation = map(self._norms, (after - before, after - self._shares @ after[0]))
        floor = ROUND_OFF * self._norms(after) + np.finfo(float).tiny
        return self.tolerance * variation.clip(SETTLED * change, change) + floor

    def _norms(self, u: Floats) -> Floats:
        return np.sqrt(self._shares @ u[0] ** 2)

    def _least_steps(self, u: Floats, time: Floats | float) -> Indices:
        """Two long steps could agree in damping a growth, or in missing a pulse of the forcing."""
        steps, system = np.full(u.shape[-1], self._least), self.system
        if system.problem.equation.r.has(State().u):
            doublings = np.nan_to_num(self.dt * system.growth(u).max(axis=1)[0], nan=1)
            steps = 2 ** np.ceil(np.log2(doublings.clip(self._least, MAX_STEPS))).astype(int)
        for formula, points in self.drive.moving:
            glances = time + self.dt * np.linspace(0, 1, GLANCES + 1)[:, None, None]
            few = points[:: 1 + len(points) // GLANCED_POINTS]
            values = formula(few, {**self.drive.numbers, TIME: glances})
            enough, tried = np.ones(values.shape[-1], int), 1
            while tried < GLANCES and (is_open := enough == tried).any():
                enough[is_open & _is_missed(values, GLANCES // tried)] *= 2
                tried *= 2
            steps = np.maximum(steps, enough)
        return steps

    def _march(self, u: Floats, time: Floats | float, steps: int) -> Floats:
        """Not finite if Newton's method fails."""
        step, self._failure = self.dt / steps, None
        stage_from = self._linear_stage if self.system.is_linear else self._newton_stage
        with suppress(SimulationFailed):
            for done in range(steps):
                stage = stage_from(u, u, GAMMA * step, time + (done + GAMMA) * step)
                base = u + (1 - GAMMA) / GAMMA * (stage - u)
                u = stage_from(base, stage, GAMMA * step, time + (done + 1) * step)
            return u
        self.system.forget()
        return np.full_like(u, np.nan)

    def _linear_stage(self, base: Floats, _: Floats, weight: float, time: Floats | float) -> Floats:
        """The U that solves M(U − base) = weight·(force(U) + load)."""
        load, held = self.drive(time)
        right = self.system.weigh(base)
        right += weight * load
        return self.system.factors(base, weight).solve(right, held)

    def _newton_stage(
        self, base: Floats, guess: Floats, weight: float, time: Floats | float
    ) -> Floats:
        system, (load, held) = self.system, self.drive(time)
        known = system.weigh(base) + weight * load
        u = guess.copy()
        u[:, system.fixed] = held[:, system.fixed]
        floor, last = ROUND_OFF / 100 * self._norms(u), np.inf
        try:
            for _ in range(MAX_ITERATIONS):
                residual = known + weight * system.force(u) - system.weigh(u)
                sizes = self._norms(correction := system.factors(u, weight).solve(residual))
                if sizes.max() > last / 2:  # The Jacobian serves while it halves the corrections.
                    system.factors(u, weight, anew=True)
                    last = np.inf
                    continue
                u, last = u + correction, sizes.max()
                if not np.isfinite(last):
                    break
                if (sizes <= NEWTON_SHARE * self.tolerance * self._norms(u - base) + floor).all():
                    return u
        except CurvbenchError as error:  # A negative conductivity, perhaps of too long a step only.
            self._failure = error
        raise SimulationFailed("did not converge")


def _is_missed(values: Floats, stride: int) -> Mask:
    """Whether each sample's values (time, point, sample) stray far from every `stride`-th."""
    ends, along = values[::stride, None], np.arange(stride)[:, None, None] / stride
    lines = (ends[:-1] + np.diff(ends, axis=0) * along).reshape(values[1:].shape)
    stray, span = np.abs(values[:-1] - lines).max(axis=(0, 1)), np.ptp(values, axis=0).max(axis=0)
    return stray > 0.4 * span + ROUND_OFF * np.abs(values).max(axis=(0, 1))
