"""A manifold's boundary loops, numbered so that a user can name them."""

from typing import Any

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.manifolds.junctions import joined, open_edges
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.topology import connect

LEVEL = 0.01  # times √area: centres this close along an axis count as level


class Rims:
    """From 1, by their centres' x, then y, then z, and then by length.

    So the numbers depend on neither the units nor the order of the vertices. A junction is no rim.
    """

    def __init__(self, mesh: Mesh) -> None:
        edges, is_junction = open_edges(mesh)
        self.edges, copies = edges[~is_junction], joined(mesh)
        ends = mesh.vertices[self.edges]
        self.edge_lengths: Floats = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
        labels = connect(mesh.vertex_count, *copies[self.edges].T)[copies[self.edges[:, 0]]]
        loop = np.unique(labels, return_inverse=True)[1]
        lengths = np.bincount(loop, self.edge_lengths)
        centres = [np.bincount(loop, self.edge_lengths * x) / lengths for x in ends.mean(axis=1).T]
        keys = [_ranks(x, LEVEL * mesh.area**0.5) for x in centres]
        order = np.lexsort([lengths, *keys[::-1]])
        self.lengths, self.centres = lengths[order], np.transpose(centres)[order]
        self.of_vertices: Indices = np.zeros(mesh.vertex_count, int)  # 0 inside the surface
        self.of_vertices[self.edges] = 1 + order.argsort()[loop, None]

    def __len__(self) -> int:
        return len(self.lengths)

    def listed(self) -> list[dict[str, Any]]:
        return [
            {"number": i + 1, "centre": self.centres[i].tolist(), "length": float(length)}
            for i, length in enumerate(self.lengths)
        ]


def in_words(rim: dict[str, Any]) -> str:
    """One of `Rims.listed`."""
    centre = ", ".join(f"{x * (abs(x) > 1e-6 * rim['length']) + 0:.6g}" for x in rim["centre"])
    return f"rim {rim['number']}: centre ({centre}), length {rim['length']:.6g}"


def _ranks(values: Floats, gap: float) -> Indices:
    """Equal for values that no such gap separates."""
    order = values.argsort()
    return (np.diff(values[order], prepend=-np.inf) > gap).astype(int).cumsum()[order.argsort()]
