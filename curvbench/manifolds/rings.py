"""Warped tori that melt into one another: the surface Σⱼ exp(−Tⱼ) = 1, with Tⱼ < 0 in ring j."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from sympy import exp, symbols

from curvbench.core.arrays import Floats
from curvbench.manifolds.families.level_sets import by_order, derivatives
from curvbench.symbolic.numeric import ArrayFunction, vectorize
from curvbench.symbolic.operators import XYZ

BLEND = 0.5  # the width of the fillets, in units of a ring's radius
NEWTON_STEPS = 20  # at most
LAST_STEP = 1e-9  # Convergence is quadratic, so what is left after it is round-off.
BLOCK = 4096  # points, whose intermediate values stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Ring:
    """In its own coordinates, a tube of radius thickness + taper · x around the unit circle.

    The circle is lifted onto the saddle z = bend · xy.
    """

    centre: Floats  # (xyz,)
    axes: Floats  # (3, xyz): its own point p lies at centre + p @ axes
    thickness: float
    taper: float
    bend: float

    def weight(self, points: Floats, order: int) -> list[Floats]:
        """exp(−T) and its derivatives in space up to that order, each (xyz, …, xyz, point)."""
        inverse = np.linalg.inv(self.axes)
        own = inverse.T @ (points - self.centre).T
        jet = by_order(np.stack(_weight(order)(*own, self.thickness, self.taper, self.bend)), order)
        for axis in range(order):  # the chain rule
            jet[axis + 1 :] = [
                np.moveaxis(np.tensordot(inverse, x, (1, axis)), 0, axis) for x in jet[axis + 1 :]
            ]
        return jet


def level(rings: Sequence[Ring], points: Floats, order: int) -> list[Floats]:
    """1 − Σⱼ exp(−Tⱼ), which is negative inside, and its derivatives up to that order."""
    weights = zip(*(ring.weight(points, order) for ring in rings), strict=True)
    return [(k == 0) - np.sum(terms, axis=0) for k, terms in enumerate(weights)]


def onto(rings: Sequence[Ring], points: Floats) -> Floats:
    """By Newton's steps along the gradient of log Σⱼ exp(−Tⱼ), which is nearly a distance."""
    points = np.array(points, float)
    for start in range(0, len(points), BLOCK):
        block = points[start : start + BLOCK]
        for _ in range(NEWTON_STEPS):
            value, gradient = level(rings, block, 1)
            step = np.log1p(-value) * (1 - value) * gradient / (gradient**2).sum(axis=0)
            block += step.T
            if np.abs(step).max() < LAST_STEP:
                break
    return points


@cache
def _weight(order: int) -> ArrayFunction:
    (x, y, z), constants = XYZ, symbols("thickness taper bend", real=True)
    thickness, taper, bend = constants
    height, radius = z - bend * x * y, thickness + taper * x
    mean = x**2 + y**2 + height**2 + 1  # of the circle's least and greatest squared distances
    torus = (mean - radius**2) ** 2 - 4 * (x**2 + y**2)
    distance = torus / (4 * thickness * mean)  # from the tube, roughly, and smooth everywhere
    return vectorize([*XYZ, *constants], derivatives(exp(-distance / BLEND), order))
