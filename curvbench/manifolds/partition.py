"""The subtree partition of Liao et al., ICML 2025, section 4.4."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.frames import Complexes
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.transport import edge_transport


@dataclass(frozen=True, eq=False)
class Partition:
    """A forest that covers a mesh: each vertex's parent (vertex,). A root is its own parent."""

    parents: Indices

    @cached_property
    def roots(self) -> Indices:
        return np.flatnonzero(self.parents == np.arange(len(self.parents)))

    @cached_property
    def subtrees(self) -> Indices:
        """(vertex,): the place in `roots` of each vertex's root."""
        ancestors, _ = self._climb(np.ones(len(self.parents), complex))
        return np.searchsorted(self.roots, ancestors)

    def fits(self, mesh: Mesh) -> bool:
        """Whether the forest has this mesh's vertices, and grows along its edges."""
        if len(self.parents) != mesh.vertex_count:
            return False
        joined = mesh.adjacency[np.arange(mesh.vertex_count), self.parents] > 0
        return joined.sum() + len(self.roots) == mesh.vertex_count

    def transport(self, mesh: Mesh, frames: Floats) -> Complexes:
        """(vertex,): the rotation from each root's frame, down its tree, to the vertex's."""
        graph = mesh.adjacency
        by_edge = sparse.csr_array((edge_transport(mesh, frames), graph.indices, graph.indptr))
        steps = by_edge[np.arange(mesh.vertex_count), self.parents]
        steps[self.roots] = 1
        return self._climb(steps)[1]

    def _climb(self, steps: Complexes) -> tuple[Indices, Complexes]:
        """Each vertex's root, and the product of the steps on the way, in doubling strides."""
        ancestors = self.parents
        for _ in range(len(ancestors).bit_length()):
            steps, ancestors = steps * steps[ancestors], ancestors[ancestors]
        return ancestors, steps


def subtree_partition(mesh: Mesh, depth: int, rng: np.random.Generator) -> Partition:
    """Grow breadth-first trees, at most `depth` edges deep, from random vertices not yet taken."""
    if depth < 0:
        raise CurvbenchError(f"A subtree cannot be {depth} edges deep. Give a depth of 0 or more.")
    starts, neighbours = mesh.adjacency.indptr.tolist(), mesh.adjacency.indices.tolist()
    parents = [-1] * mesh.vertex_count
    for root in rng.permutation(mesh.vertex_count).tolist():
        if parents[root] >= 0:
            continue
        parents[root] = root
        level = [root]
        for _ in range(min(depth, mesh.vertex_count)):
            children = []
            for parent in level:
                for child in neighbours[starts[parent] : starts[parent + 1]]:
                    if parents[child] < 0:
                        parents[child] = parent
                        children.append(child)
            level = children
    return Partition(np.array(parents))
