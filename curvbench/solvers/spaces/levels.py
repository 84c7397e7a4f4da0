"""The refinement levels of finite elements, which mostly raise their degree."""

import numpy as np

from curvbench.manifolds.mesh import Mesh
from curvbench.solvers.spaces.triangles import triangle

MAX_REFINEMENTS = 7


def degree_and_splits(refinements: int) -> tuple[int, int]:
    """The elements' degree, and how often each face is split in four."""
    if refinements < 2:
        return 1, refinements
    return min(refinements, 4), max(refinements - 4, 0)


def node_count(mesh: Mesh, refinements: int) -> float:
    """About. Six faces share a corner, and two an edge."""
    degree, splits = degree_and_splits(refinements)
    sharing = np.array([1, 2, 6])[(triangle(degree).nodes == 0).sum(axis=1)]
    return len(mesh.faces) * 4**splits * (1 / sharing).sum()
