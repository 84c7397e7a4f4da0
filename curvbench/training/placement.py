"""Where a vertex lies, which way it faces, and how large its shape is.

A user's results may depend on any of these, and many networks are blind to them by design.
"""

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.datasets.samples import Samples
from curvbench.datasets.schema import Header
from curvbench.datasets.shapes import Domain
from curvbench.pdes.problem import BoundaryValueProblem

POSITION, NORMAL, SIZE = [0, 1, 2], [3, 4, 5], [6]
READ_SHAPES = 64
LEAST_SPREAD = 0.05  # of the size


def placement(domain: Domain) -> Floats:
    """(vertex, 7). A cloud's normals are zero."""
    points = domain.mesh.vertices
    return np.c_[points, domain.vertex_normals, np.full(len(points), domain.mass.sum() ** 0.5)]


def columns_for(header: Header, is_rotated: bool = False) -> Indices:
    """Those that a network gets. One that is trained on turned shapes gets only their size."""
    position = POSITION * bool(header.inputs and not is_rotated)  # Else it is the input itself.
    if header.protocol == "fields":
        return np.array(position + NORMAL * (not is_rotated) + SIZE, int)
    is_placed = header.posed and BoundaryValueProblem.of(header.posed).depends_on_position
    return np.array(position * bool(is_placed), int)


def moments(train: Samples) -> tuple[Floats, Floats]:
    """The centre and the scale of each column."""
    shapes = np.unique(train.shape_index)
    each = (placement(train.domains[k]) for k in shapes[:: 1 + len(shapes) // READ_SHAPES])
    means, variances = np.swapaxes([(x.mean(axis=0), x.var(axis=0)) for x in each], 0, 1)
    mean, variance = means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)
    size = np.maximum(variance[SIZE], (LEAST_SPREAD * mean[SIZE]) ** 2)
    mean[NORMAL] = 0
    return mean, np.sqrt(np.r_[[variance[POSITION].mean() or 1] * 3, [1 / 3] * 3, size])
