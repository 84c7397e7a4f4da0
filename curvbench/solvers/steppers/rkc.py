"""The Runge–Kutta–Chebyshev method of second order (Sommeijer, Shampine and Verwer, 1998).

With s stages it is stable for decay rates up to 0.65 s² over the step, so diffusion needs no solve.
"""

import math

import numpy as np
from numpy.polynomial import Chebyshev

from curvbench.core.arrays import Floats, Indices

DAMPING = 2 / 13
REGISTERS = 4  # for Y₀, Y₁, and two that the later stages take in turn


def stages_for(stiffness: float) -> int:
    """For a step times the fastest rate of decay."""
    return max(math.ceil(math.sqrt(1 + stiffness / 0.653)), 2)


def coefficients(stages: int, step: float) -> Floats:
    """(stage, 5): Yⱼ is their sum of Y₀, Yⱼ₋₁, Yⱼ₋₂, F(Yⱼ₋₁) and Y₁, which stands in for F(Y₀)."""
    w0 = 1 + DAMPING / stages**2
    t, dt, ddt = np.array(
        [[Chebyshev.basis(j).deriv(k)(w0) for j in range(stages + 1)] for k in range(3)]
    )
    w1, b = dt[-1] / ddt[-1], ddt[2:] / dt[2:] ** 2
    b = np.r_[b[0], b[0], b]
    mu, nu, rate = 2 * w0 * b[2:] / b[1:-1], -b[2:] / b[:-2], 2 * w1 * b[2:] / b[1:-1]
    first_rate = b[1] * w1
    gamma = rate * (b * t - 1)[1:-1] / first_rate  # of Y₁ − Y₀ = first_rate · step · F(Y₀)
    later = np.c_[1 - mu - nu - gamma, mu, nu, step * rate, gamma]
    return np.r_[[[1, 0, 0, step * first_rate, 0]], later]


def registers(stages: int) -> Indices:
    """(stage, 4): where Yⱼ₋₁, Yⱼ₋₂ and Y₁ are, and where Yⱼ goes. The last one replaces Y₀."""
    of, j = np.r_[0, 1, 2 + np.arange(stages - 2) % 2, 0], np.arange(1, stages + 1)
    return np.c_[of[j - 1], of[(j - 2).clip(0)], j > 1, of[j]]
