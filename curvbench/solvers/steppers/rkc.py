"""The Runge–Kutta–Chebyshev method of second order (Sommeijer, Shampine and Verwer, 1998).

With s stages it is stable for decay rates up to 0.65 s² over the step, so diffusion needs no solve.
"""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from numpy.polynomial import Chebyshev

from curvbench.core.arrays import Floats
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.linalg.simd import negligible

Update = Callable[[float, Floats], None]  # brings all but a state up to date, at a time

DAMPING = 2 / 13
MAX_STAGES = 40  # Past them, an implicit step costs less.
MARGIN = 1.2  # on the spectral radius
AGE = 25  # steps, after which that is estimated again


class TooStiff(ArithmeticError):
    pass


def stages_for(stiffness: float) -> int:
    """For a step times the fastest rate of decay."""
    return max(math.ceil(math.sqrt(1 + stiffness / 0.653)), 2)


@lru_cache
def coefficients(stages: int) -> tuple[Floats, list[float]]:
    """(stage, 5): Yⱼ is their sum of hF(Yⱼ₋₁), Yⱼ₋₁, Yⱼ₋₂, Y₁ and Y₀. Also the times of Y₀ to Yₛ.

    Y₁ stands in for F(Y₀).
    """
    w0 = 1 + DAMPING / stages**2
    t, dt, ddt = np.array(
        [[Chebyshev.basis(j).deriv(k)(w0) for j in range(stages + 1)] for k in range(3)]
    )
    w1, b = dt[-1] / ddt[-1], ddt[2:] / dt[2:] ** 2
    b = np.r_[b[0], b[0], b]
    mu, nu, rate = 2 * w0 * b[2:] / b[1:-1], -b[2:] / b[:-2], 2 * w1 * b[2:] / b[1:-1]
    first_rate = b[1] * w1
    gamma = rate * (b * t - 1)[1:-1] / first_rate  # of Y₁ − Y₀ = first_rate · hF(Y₀)
    later = np.c_[rate, mu, nu, gamma, 1 - mu - nu - gamma]
    return np.r_[[[first_rate, 1, 0, 0, 0]], later], [0, first_rate, *(w1 * ddt[2:] / dt[2:])]


@lru_cache
def _weights(stages: int, h: float, dtype: str) -> list[Floats]:
    floor = negligible(dtype) * (dtype == "f4")  # In the truth, an unstable zero must stay one.
    return [np.r_[h * x[0], x[1:], floor] for x in coefficients(stages)[0]]


class RKC:
    """Without a `radius`, which bounds the rates of decay, it estimates that as it goes."""

    order = 2

    def __init__(self, discrete: Discrete, update: Update, radius: float | None = None) -> None:
        self.discrete, self.grid, self.part = discrete, discrete.grid, discrete.evolving
        self._update = update if discrete.forcing.moving or discrete.is_conditioned else None
        self._first, *self._later = (discrete.scratch(f"Y{j}", len(self.part)) for j in (1, 2, 3))
        self.radius, self._age = radius or 0.0, math.inf if radius is None else -math.inf

    @property
    def longest(self) -> float:
        return 0.65 * (MAX_STAGES**2 - 1) / self.radius

    def suited(self, wanted: float, left: float) -> float:
        """The share of a frame to take next."""
        return left / math.ceil(left / wanted - 1e-9)

    def rejected(self) -> None:
        self._age = math.inf if self._age > 1 else self._age

    def step(self, t: float, h: float, u: Floats, out: Floats) -> int:
        """`out` may be u. It returns the number of stages."""
        stages, update, stage = stages_for(h * self.radius), self._update, self.discrete.stage
        times, before, last, first = coefficients(stages)[1], u, u, u
        for j, weights in enumerate(_weights(stages, h, self.grid.dtype)):
            if update:
                update(t + times[j] * h, last)
            new = out if j == stages - 1 else self._later[j % 2] if j else self._first
            stage(self.part, weights, last, (before, first, u), new)
            before, last, first = last, new, self._first
        if update:
            update(t + h, out)
        return stages

    def attempt(self, t: float, h: float, u: Floats, out: Floats) -> Floats:
        """A step, and an estimate of its error: 0.8(Y₀ − Yₛ) + 0.4h(F(Y₀) + F(Yₛ))."""
        if self._age > AGE:
            self.radius, self._age = MARGIN * self._spectral_radius(t, u), 0
        self._age += 1
        if not stages_for(h * self.radius) <= MAX_STAGES:
            raise TooStiff
        share = 0.4 / coefficients(self.step(t, h, u, out))[1][1]
        weights, error = np.array([0.4 * h, -0.8, 0, share, 0.8 - share, 0]), self._later[0]
        self.discrete.stage(self.part, weights, out, (u, self._first, u), error)
        for one in self.discrete.fixed:
            error[one.row, one.nodes] = 0
        return error

    def _spectral_radius(self, t: float, u: Floats) -> float:
        """By the power method on differences of the rates, with each field in its own unit."""
        if self._update:
            self._update(t, u)
        rate, units = self.discrete.evaluate(self.part, u), self.grid.norms(u)[:, None]
        units, radius = np.finfo(u.dtype).eps ** 0.5 * np.where(units > 0, units, 1), 0.0
        for _ in range(50):
            mode = self._mode / self._lengths(self._mode).clip(np.finfo(float).tiny)
            nudged = self.discrete.evaluate(self.part, (u + units * mode).astype(u.dtype))
            image = np.nan_to_num((nudged - rate) / units, posinf=0, neginf=0)
            earlier, radius = radius, float((lengths := self._lengths(image)).max())
            self._mode = image if lengths.all() else np.where(lengths > 0, image, mode)
            if abs(radius - earlier) <= 0.005 * radius:
                break
        return radius

    @cached_property
    def _mode(self) -> Floats:
        noise = np.random.default_rng(0).normal(size=self._first.shape)
        return noise * self.discrete.is_free[self.part.rows, :, None]

    def _lengths(self, mode: Floats) -> Floats:
        """Of each lane."""
        return np.linalg.norm(self.grid.norms(mode), axis=0)
