"""Where three or more sheets meet. Repair cuts them apart, and a solver joins them again."""

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Indices, Mask
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.topology import connect, edge_keys, first_equal_row, first_with_label


def open_edges(mesh: Mesh) -> tuple[Indices, Mask]:
    """The edges with one face, and whether each is at a junction, where it lies on another."""
    edges = np.stack(sparse.triu(mesh.adjacency == 1).coords, axis=1).astype(np.int64)
    _, which, counts = np.unique(
        edge_keys(*_places(mesh, edges).T), return_inverse=True, return_counts=True
    )
    return edges, counts[which] > 1


def joined(mesh: Mesh) -> Indices:
    """For each vertex, the first of its copies along junctions. A pinched point joins nothing."""
    edges, is_junction = open_edges(mesh)
    if not is_junction.any():
        return np.arange(mesh.vertex_count)
    ends = edges[is_junction]
    labels = connect(mesh.vertex_count, ends.ravel(), ends.ravel()[_places(mesh, ends).ravel()])
    return first_with_label(labels)[labels]


def _places(mesh: Mesh, edges: Indices) -> Indices:
    """For each end, the first of all the ends at its position."""
    bits = (mesh.vertices[edges.ravel()] + 0.0).view(np.int64)  # The sum turns −0 into 0.
    return first_equal_row(bits).reshape(edges.shape)
