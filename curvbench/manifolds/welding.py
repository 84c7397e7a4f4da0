"""Find the vertices that stand for one point."""

import numpy as np
from scipy.spatial import KDTree

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.limits import MAX_COORDINATE
from curvbench.manifolds.topology import connect, first_equal_row, first_with_label

RELATIVE_TOLERANCE = 1e-7


def tolerance_of(points: Floats) -> float:
    """A share of the diameter of the ball about the centroid, which no rotation changes."""
    offsets = points - points[0]
    diameter = 2 * np.linalg.norm(offsets - offsets.mean(axis=0), axis=1).max()
    if diameter < 1 / MAX_COORDINATE:
        raise CurvbenchError("It has no area: all its faces lie at one point. Export it again.")
    return RELATIVE_TOLERANCE * float(diameter)


def weld(vertices: Floats, corners: Indices) -> tuple[Indices, float]:
    """Point each corner at the first vertex of its cluster. Also gives the tolerance used."""
    used = np.flatnonzero(np.bincount(corners.ravel()))
    points = vertices[used]
    tolerance = tolerance_of(points)
    points = (points - points[0]) / tolerance
    # Merging within small cells first bounds the number of close pairs, however points crowd.
    leaders, cell = np.unique(
        first_equal_row(np.rint(2 * points).astype(np.int32)), return_inverse=True
    )
    tree = KDTree(points[leaders], balanced_tree=False, compact_nodes=False)
    cluster = connect(len(leaders), *tree.query_pairs(1, output_type="ndarray").T)[cell]
    welded = np.arange(len(vertices))
    welded[used] = used[first_with_label(cluster)[cluster]]
    return welded[corners], tolerance
