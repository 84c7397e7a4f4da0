import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.frames import directed_edges, tangent_frames
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.partition import subtree_partition
from curvbench.manifolds.surfaces import SURFACES
from curvbench.manifolds.transport import edge_transport
from curvbench.manifolds.triangulations import grid_faces

MESH = SURFACES["wrinkle"].mesh(14)


def partition(depth, seed=0):
    return subtree_partition(MESH, depth, np.random.default_rng(seed))


@pytest.mark.parametrize("depth", [0, 1, 4, 100])
def test_each_vertex_is_carried_from_its_root_by_a_shortest_path_in_its_subtree(depth):
    forest, frames = partition(depth), tangent_frames(MESH)
    edges = zip(*directed_edges(MESH), strict=True)
    rotation = dict(zip(edges, edge_transport(MESH, frames), strict=True))
    carried = forest.transport(MESH, frames)
    same = forest.subtrees[:, None] == forest.subtrees
    hops = shortest_path(MESH.adjacency.toarray() * same, unweighted=True, indices=forest.roots)
    for vertex, subtree in enumerate(forest.subtrees):
        at, steps, product = vertex, 0, 1
        while (parent := forest.parents[at]) != at:
            at, steps, product = parent, steps + 1, product * rotation[at, parent]
        assert at == forest.roots[subtree]
        assert steps == hops[subtree, vertex] <= depth
        assert carried[vertex] == pytest.approx(product)


def test_depth_runs_from_a_root_for_each_vertex_to_one_for_all():
    counts = [len(partition(depth).roots) for depth in (0, 1, 4, 100)]
    assert MESH.vertex_count == counts[0] > counts[1] > counts[2] > counts[3] == 1


def test_the_first_subtree_is_a_whole_ball():
    sizes = np.bincount(
        subtree_partition(SURFACES["torus"].mesh(), 4, np.random.default_rng(0)).subtrees
    )
    assert sizes.max() == 1 + 6 * (1 + 2 + 3 + 4)


def test_the_seed_decides():
    np.testing.assert_array_equal(partition(4).parents, partition(4).parents)
    assert np.any(partition(4).parents != partition(4, seed=1).parents)


def test_a_negative_depth_is_refused():
    with pytest.raises(CurvbenchError, match="depth of 0 or more"):
        partition(-1)


def test_a_torus_of_1024_vertices_has_the_papers_33_subtrees():
    grid = SURFACES["torus"].geometry_at(np.mgrid[:32, :32].reshape(2, -1).T * np.pi / 16)
    mesh = Mesh(grid.positions, grid_faces((32, 32), periodic=(True, True)))
    counts = [len(subtree_partition(mesh, 4, np.random.default_rng(s)).roots) for s in range(100)]
    assert np.mean(counts) == pytest.approx(33.51, abs=0.7)  # three standard errors of a difference
    assert np.std(counts) == pytest.approx(1.61, abs=0.5)
