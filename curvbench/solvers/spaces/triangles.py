"""Triangular elements of degree 1 to 4 whose mass matrix is diagonal at no loss of order.

They are those of Chin-Joe-Kong, Mulder and van Veldhuizen (1999). Their nodes are the points of a
quadrature rule with positive weights, which takes a few bubble functions beyond the polynomials.
"""

from functools import cache
from itertools import permutations
from math import sqrt

import numpy as np
from scipy.special import roots_jacobi

from curvbench.core.arrays import Floats

_ROOT_7 = sqrt(7)


def _edge(near: float) -> tuple[float, float, float]:
    return 1 - near, near, 0


def _inside(near: float) -> tuple[float, float, float]:
    return 1 - 2 * near, near, near


# Each node stands for all its permutations. The weights sum to the reference triangle's area of ½.
ORBITS = {
    1: {_edge(0): 1 / 6},
    2: {_edge(0): 1 / 40, _edge(1 / 2): 1 / 15, (1 / 3, 1 / 3, 1 / 3): 9 / 40},
    3: {
        _edge(0): 1 / 90 - _ROOT_7 / 720,
        _edge(1 / 2 - sqrt(441 - 84 * (7 - _ROOT_7)) / 42): 7 / 720 + _ROOT_7 / 180,
        _inside((1 - 1 / _ROOT_7) / 3): 49 / 360 - 7 * _ROOT_7 / 720,
    },
    4: {
        _edge(0): 1 / 315,
        _edge(1 / 2): 4 / 315,
        _edge((1 - 1 / sqrt(3)) / 2): 3 / 280,
        _inside((5 - _ROOT_7) / 18): 163 / 2520 - 47 * _ROOT_7 / 8820,
        _inside((5 + _ROOT_7) / 18): 163 / 2520 + 47 * _ROOT_7 / 8820,
    },
}


class Triangle:
    """Points are barycentric, (point, 3). Derivatives are by their last two coordinates."""

    def __init__(self, degree: int) -> None:
        weights = {
            node: weight
            for orbit, weight in ORBITS[degree].items()
            for node in permutations(map(float, orbit))
        }
        self.degree = degree
        self.nodes, self.weights = np.array(list(weights)), np.array(list(weights.values()))
        self._coefficients = np.linalg.inv(self._monomials(self.nodes))

    def values(self, points: Floats) -> Floats:
        """(point, node): of the function that is one at that node, and zero at the others."""
        return self._monomials(points) @ self._coefficients

    def derivatives(self, points: Floats) -> Floats:
        """(point, 2, node), exact to round-off by a complex step."""
        steps = 1e-30j * np.array([[-1, 1, 0], [-1, 0, 1]])
        return np.stack([self.values(points + step).imag / 1e-30 for step in steps], axis=1)

    def _monomials(self, points: Floats) -> Floats:
        _, x, y = points.T
        plain = [x**i * y ** (k - i) for k in range(self.degree + 1) for i in range(k + 1)]
        bubble, rest = points.prod(axis=1), self.degree - 2
        return np.stack(plain + [bubble * x**i * y ** (rest - i) for i in range(rest + 1)], axis=1)


triangle = cache(Triangle)


def gauss_rule(count: int) -> tuple[Floats, Floats]:
    """count² points and their weights, exact up to degree 2·count − 1."""
    (x, x_weights), (y, y_weights) = roots_jacobi(count, 1, 0), roots_jacobi(count, 0, 0)
    x, y = (x[:, None] + 1) / 2, (y + 1) / 2
    points = np.stack(np.broadcast_arrays((1 - x) * (1 - y), x, (1 - x) * y), axis=-1)
    return points.reshape(-1, 3), np.outer(x_weights, y_weights).ravel() / 8
