import numpy as np
import pytest
from scipy.spatial.distance import cdist

from curvbench.core.errors import CurvbenchError, NotApplicable
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.neighbours import nearest_neighbours
from curvbench.manifolds.triangulations import grid_faces, icosphere

NO_FACES = np.zeros((0, 3), np.int64)


def sheet(rows, columns):
    i, j = np.indices((rows, columns), float).reshape(2, -1)
    return Mesh(np.stack([i, j, 0 * i], axis=1), grid_faces((rows, columns)))


def test_neighbours_in_space_equal_a_full_sort():
    points = np.random.default_rng(0).normal(size=(200, 3))
    expected = cdist(points, points).argsort(axis=1)[:, :12]
    assert np.array_equal(nearest_neighbours(Mesh(points, NO_FACES), 12), expected)


def test_geodesic_neighbours_do_not_jump_between_folds():
    flat = sheet(20, 6)
    i, j, _ = flat.vertices.T
    # Folded along row 10, almost shut: lengths on the sheet are those of the flat one.
    folded = Mesh(np.stack([abs(i - 10) * np.cos(0.02), j, (i - 10) * np.sin(0.02)], 1), flat.faces)
    on_sheet = cdist(flat.vertices, flat.vertices)
    inner = (i % 19 > 0) & (j % 5 > 0)

    def distances(geodesic):
        return np.take_along_axis(on_sheet, nearest_neighbours(folded, 9, geodesic), axis=1)[inner]

    assert np.allclose(distances(geodesic=True), np.sort(on_sheet)[inner, :9])
    assert distances(geodesic=False).max() > 10


def test_geodesic_neighbours_follow_great_circles():
    sphere = icosphere(2)
    arcs = np.arccos((sphere.vertices @ sphere.vertices.T).clip(-1, 1))
    found = np.take_along_axis(arcs, nearest_neighbours(sphere, 30, geodesic=True), axis=1)
    assert np.allclose(found, np.sort(arcs)[:, :30], rtol=0.06, atol=1e-7)


@pytest.mark.parametrize("geodesic", [False, True])
@pytest.mark.parametrize("mesh", [sheet(7, 8), icosphere(1)], ids=["grid", "sphere"])
@pytest.mark.parametrize("count", [2, 10, 14])
def test_ties_do_not_depend_on_the_numbering(mesh, geodesic, count):
    order = np.random.default_rng(0).permutation(mesh.vertex_count)
    shuffled = Mesh(mesh.vertices[order], order.argsort()[mesh.faces])
    expected = nearest_neighbours(mesh, count, geodesic)[order]
    assert np.array_equal(order[nearest_neighbours(shuffled, count, geodesic)], expected)


def test_a_long_tie_is_seen_whole():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 100)
    ring = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    neighbours = nearest_neighbours(Mesh(np.vstack([ring, np.zeros(3)]), NO_FACES), 3)
    assert neighbours[100].tolist() == [100, *ring[:, 0].argsort()[:2]]


def test_the_vertex_itself_fills_a_short_row():
    triangle = np.array([[0.0, 0, 0], [1, 0, 0], [0, 2, 0]])
    two = Mesh(np.vstack([triangle, triangle + 5]), np.array([[0, 1, 2], [3, 4, 5]]))
    assert nearest_neighbours(two, 5, geodesic=True)[4].tolist() == [4, 3, 5, 4, 4]
    assert nearest_neighbours(two, 8)[0].tolist() == [0, 1, 2, 3, 4, 5, 0, 0]


def test_points_in_one_place_come_first_in_their_own_rows():
    neighbours = nearest_neighbours(Mesh(np.zeros((30, 3)), NO_FACES), 2)
    assert np.array_equal(neighbours[:, 0], np.arange(30))
    assert np.all(neighbours[:, 1] != neighbours[:, 0])


def test_bad_requests_are_explained():
    with pytest.raises(CurvbenchError, match="at least 1"):
        nearest_neighbours(sheet(3, 3), 0)
    with pytest.raises(NotApplicable, match="need faces"):
        nearest_neighbours(Mesh(np.eye(3), NO_FACES), 2, geodesic=True)
