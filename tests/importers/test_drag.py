"""Integrals of imported cell data, against sums over the file's own polygons."""

import numpy as np
import pytest
import pyvista
from numpy.testing import assert_array_equal
from scipy.spatial import SphericalVoronoi

from tests.importers.writers import cube


def area_vectors(points, polygons):
    rings = (points[ring].astype(float) for ring in polygons)
    return np.array([np.cross(x - x[0], np.roll(x, -1, 0) - x[0]).sum(0) / 2 for x in rings])


def voronoi(inwards):
    """Polygons of four to nine corners, which are not flat."""
    sites = np.random.default_rng(0).normal(size=(200, 3))
    diagram = SphericalVoronoi(sites / np.linalg.norm(sites, axis=1, keepdims=True))
    diagram.sort_vertices_of_regions()
    outward = np.vecdot(area_vectors(diagram.vertices, diagram.regions), diagram.points) > 0
    rings = [
        x if out != inwards else x[::-1] for x, out in zip(diagram.regions, outward, strict=True)
    ]
    return diagram.vertices * [2.3, 0.9, 0.7], rings


def hanging_nodes():
    """Coarse cells beside fine ones, tilted, so that rounding bends their straight sides."""
    index = np.arange(5 * 41).reshape(5, 41)
    points = np.c_[np.indices(index.shape).reshape(2, -1).T, np.zeros(index.size)]
    rings = [[index[0, j], *index[2, j : j + 3], index[0, j + 2]] for j in range(0, 40, 2)]
    rings = [np.roll(ring, k).tolist() for k, ring in enumerate(rings)]
    rings += [[index[2, j], index[4, j], index[4, j + 1], index[2, j + 1]] for j in range(40)]
    return 0.013 * points @ np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3))).Q + 1, rings


@pytest.mark.parametrize("precision", ["f4", "f8"])
@pytest.mark.parametrize("shape", [voronoi(False), voronoi(True), hanging_nodes()])
def test_drag_is_the_files_own(shape, precision, folder, imported):
    points, rings = shape[0].astype(precision), shape[1]
    car = pyvista.PolyData.from_irregular_faces(points, rings)
    vectors = area_vectors(points, rings)
    car.cell_data["p"] = p = np.random.default_rng(2).normal(size=len(rings)) + vectors[:, 0] * 99
    car.save(folder / "a.vtp")
    sample = imported("p,drag", record="drag = integral(p*nx)").trajectory(0)
    assert_array_equal(sample["p"], p)
    assert sample["drag"].item() == pytest.approx(p @ vectors[:, 0], rel=1e-9)


def test_a_record_may_hold_fields_and_numbers_that_no_model_sees(folder, imported):
    box = pyvista.Box(bounds=(0, 1, 0, 2, 0, 3), level=1)
    box.cell_data["p"] = box.cell_centers().points[:, 0]
    box.cell_data["tau"] = np.tile([0.5, 7, 7], (box.n_cells, 1))
    box.save(folder / "run1.vtp")
    (table := folder / "a.csv").write_text("run,AREF\n1,4\n")
    record = "cd = integral((p*nx + tau_x)/aRef)"
    dataset = imported("p", record=record, table=table)
    assert dataset.trajectory(0)["cd"].item() == pytest.approx((6 + 0.5 * 22) / 4)


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_normals_of_a_volume_point_out_of_it_and_into_a_cavity(mirrored, folder, imported):
    """The integral of x·nx is the volume."""
    hollow = cube(3).extract_cells(np.arange(27) != 13)
    hollow.points = hollow.points * [-1 if mirrored else 1, 1, 1]
    hollow["u"] = hollow.points[:, 0]
    hollow.save(folder / "a.vtu")
    sample = imported(record="volume = integral(u*nx)").trajectory(0)
    assert sample["volume"].item() == pytest.approx(26)


def test_a_face_that_is_split_at_a_t_junction_stays_in_its_cell(folder, imported):
    points = np.array([[0.0, 0, 0], [2, 0, 0], [1, 0, 0], [1, 9, 0], [1, -1, 0]])
    mesh = pyvista.PolyData.from_regular_faces(points, [[0, 1, 2], [0, 2, 3], [2, 1, 3], [1, 0, 4]])
    mesh.cell_data["p"] = [np.nan, 1, 10, 100]
    mesh.save(folder / "a.vtp")
    sample = imported("p", record="total = integral(p)").trajectory(0)
    assert sample["total"].item() == pytest.approx(4.5 + 45 + 100)
