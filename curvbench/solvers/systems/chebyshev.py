"""Explicit steps for a system: Runge–Kutta–Chebyshev, with the stages that its stiffness needs."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.linalg.simd import WIDTH, compiled
from curvbench.solvers.steppers import rkc

Rates = Callable[[float, Floats], Floats]  # of a time and a state

MAX_STAGES = 40  # Past them, an implicit step costs less.
MARGIN = 1.2  # on the spectral radius
AGE = 25  # steps, after which that is estimated again


class TooStiff(ArithmeticError):
    pass


class Chebyshev:
    order = 2

    def __init__(self, discrete: Discrete, rates: Rates) -> None:
        self.grid, self.rates, self._radius, self._age = discrete.grid, rates, 0.0, math.inf
        self._mode = np.random.default_rng(0).normal(
            size=(len(discrete.evolving), len(self.grid.mass), WIDTH)
        )
        self._mode = self._mode * discrete.is_free[discrete.evolving][..., None]

    def suited(self, wanted: float, left: float) -> float:
        """The share of a frame to take next."""
        return left / math.ceil(left / wanted - 1e-9)

    def rejected(self) -> None:
        self._age = math.inf if self._age > 1 else self._age

    def attempt(self, t: float, h: float, u: Floats, rate: Floats) -> tuple[Floats, Floats, Floats]:
        """The new state, its rate, and an estimate of its error."""
        if self._age > AGE:
            self._radius, self._age = self._spectral_radius(t, u, rate), 0
        self._age += 1
        if not (stages := rkc.stages_for(h * MARGIN * self._radius)) <= MAX_STAGES:
            raise TooStiff
        before = last = first = u
        for j, (weights, share) in enumerate(zip(*_scheme(stages), strict=True)):
            slope = self.rates(t + share * h, last) if j else rate
            terms = (x.ravel() for x in (u, last, before, slope, first))
            before, last = last, _sum(weights * [1, 1, 1, h, 1], *terms).reshape(u.shape)
            first = first if j else last
        after = self.rates(t + h, last)
        terms = (x.ravel() for x in (u, last, rate, after, u))
        return (
            last,
            after,
            _sum(np.array([0.8, -0.8, 0.4 * h, 0.4 * h, 0]), *terms).reshape(u.shape),
        )

    def _spectral_radius(self, t: float, u: Floats, rate: Floats) -> float:
        """By the power method on differences of the rates, with each field in its own unit."""
        units = self.grid.norms(u)[:, None]
        units, radius = 1e-8 * np.where(units > 0, units, 1), 0.0
        for _ in range(50):
            mode = self._mode / self._lengths(self._mode).clip(np.finfo(float).tiny)
            image = np.nan_to_num(
                (self.rates(t, u + units * mode) - rate) / units, posinf=0, neginf=0
            )
            earlier, radius = radius, float((lengths := self._lengths(image)).max())
            self._mode = image if lengths.all() else np.where(lengths > 0, image, mode)
            if abs(radius - earlier) <= 0.005 * radius:
                break
        return radius

    def _lengths(self, mode: Floats) -> Floats:
        """Of each lane."""
        return np.linalg.norm(self.grid.norms(mode), axis=0)


@lru_cache
def _scheme(stages: int) -> tuple[Floats, list[float]]:
    """For a step of one. Also the time at which each stage takes the rates."""
    weights, times = rkc.coefficients(stages, 1.0), [0.0, 0.0]
    for _, of_last, of_before, of_rate, of_first in weights:
        first = times[2] if len(times) > 2 else 0.0
        times.append(of_last * times[-1] + of_before * times[-2] + of_rate + of_first * first)
    return weights, times[1:-1]


@compiled
def _sum(w: Floats, a: Floats, b: Floats, c: Floats, d: Floats, e: Floats) -> Floats:
    total = np.empty_like(a)
    for i in range(len(a)):
        total[i] = w[0] * a[i] + w[1] * b[i] + w[2] * c[i] + w[3] * d[i] + w[4] * e[i]
    return total
