"""Subsets of points that cover a shape evenly."""

import numpy as np
from scipy.spatial import KDTree

from curvbench.core.arrays import Floats, Indices


def spread_points(points: Floats, count: int) -> Indices:
    """`count` of the points (or all of them), one from each of as many equally full regions.

    The choice and its order depend on where the points are, not on how they are numbered.
    """
    by_position = np.lexsort(points.T)
    by_region = by_position[KDTree(points[by_position], leafsize=1).indices]
    count = min(count, len(points))
    return by_region[(2 * np.arange(count) + 1) * len(points) // (2 * count)]
