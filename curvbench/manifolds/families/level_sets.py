"""The exact normal and curvature of a surface on which a smooth function is constant.

Derivatives travel as rows: the value, then the 3 first derivatives, the 9 second, and so on.
"""

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np
from sympy import Expr, Matrix, sqrt

from curvbench.core.arrays import Floats
from curvbench.symbolic.operators import XYZ, compile_operator, scalar_field


def derivatives(expression: Expr, order: int) -> list[Expr]:
    """The rows up to that order."""

    @cache
    def along(axes: tuple[int, ...]) -> Expr:
        return along(axes[:-1]).diff(XYZ[axes[-1]]) if axes else expression

    orders = (product(range(3), repeat=k) for k in range(order + 1))
    return [along(tuple(sorted(axes))) for all_axes in orders for axes in all_axes]


def by_order(rows: Floats, order: int) -> list[Floats]:
    """From (row, point) to an array (xyz, …, xyz, point) for each order."""
    parts = np.split(rows, np.cumsum(3 ** np.arange(order)))
    return [part.reshape(*[3] * k, -1) for k, part in enumerate(parts)]


def normal_jet(level: list[Floats]) -> list[Floats]:
    """∇F/|∇F| (xyz, point) and its first and second derivatives, from F's up to the third."""
    by_component = [by_order(rows, 2) for rows in np.split(_normal()({"level": level}), 3)]
    return [np.stack(of_one_order) for of_one_order in zip(*by_component, strict=True)]


def principal_curvatures(level: list[Floats]) -> Floats:
    """(point, 3), from F's derivatives up to the second. One is the normal direction's zero."""
    _, gradient, hessian = level
    slope = np.linalg.norm(gradient, axis=0)
    tangential = np.eye(3) - (gradient * gradient[:, None] / slope**2).T
    return np.linalg.eigvalsh(tangential @ (hessian / slope).T @ tangential)


@cache
def _normal() -> Callable[..., Floats]:
    gradient = Matrix([scalar_field("level").diff(axis) for axis in XYZ])
    normal = gradient / sqrt(gradient.dot(gradient))
    return compile_operator([row for component in normal for row in derivatives(component, 2)])
