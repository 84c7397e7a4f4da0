import json

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from curvbench.cli.inspect import inspect
from curvbench.core.errors import CurvbenchError, CurvbenchWarning
from curvbench.manifolds.bunny import bunny
from curvbench.manifolds.loading import load_mesh, repair
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.quality import complaints, smallest_angles, warn_if_poor
from curvbench.manifolds.remeshing import remesh
from curvbench.manifolds.triangulations import grid_faces, icosphere

BALL = icosphere(1)
TURN = Rotation.from_rotvec([0.3, 1.1, -0.7]).as_matrix()


def moebius():
    t, s = np.mgrid[0 : 2 * np.pi : 31j, -0.3:0.3:3j].reshape(2, -1)
    radius = 1 + s * np.cos(t / 2)
    points = np.c_[radius * np.cos(t), radius * np.sin(t), s * np.sin(t / 2)]
    return repair(points, grid_faces((31, 3))).mesh


def cylinder():
    solid = trimesh.creation.cylinder(1, 4, sections=64)
    return repair(solid.vertices, solid.faces).mesh


def test_a_clean_mesh_is_left_alone():
    loaded = repair(BALL.vertices, BALL.faces)
    assert (loaded.repairs, loaded.file_vertex) == ({}, None)
    np.testing.assert_array_equal(loaded.mesh.faces, BALL.faces)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e3, 1e9)])
def test_a_miswound_soup_is_mended_wherever_it_lies(scale, shift):
    random = np.random.default_rng(0)
    faces = random.permuted(np.r_[BALL.faces, BALL.faces[:3]], axis=1)
    soup = BALL.vertices[faces].reshape(-1, 3) + random.normal(0, 1e-9, (faces.size, 3))
    points = soup @ TURN * scale + shift
    loaded = repair(points, np.arange(faces.size).reshape(-1, 3))
    assert (loaded.mesh.vertex_count, loaded.repairs["duplicate_faces"]) == (42, 3)
    np.testing.assert_array_equal(loaded.mesh.vertices, points[loaded.file_vertex])
    assert np.all(((loaded.mesh.vertices - shift) * loaded.mesh.vertex_normals).sum(axis=1) > 0)
    assert loaded.mesh.is_oriented


def test_a_fin_is_cut_off_and_leaves_the_ball_closed():
    a, b, _ = BALL.faces[0]
    loaded = repair(np.r_[BALL.vertices, 2 * BALL.vertices[[a]]], np.r_[BALL.faces, [[a, b, 42]]])
    assert loaded.mesh.on_boundary.sum() == 3
    assert "Cut along 1 edge shared by three or more faces." in loaded.sentences


def test_a_flat_face_at_a_t_junction_leaves_no_slit():
    a, b, c = BALL.faces[0]
    points = np.r_[BALL.vertices, [BALL.vertices[[a, b]].mean(axis=0)]]
    mesh = repair(points, np.r_[BALL.faces[1:], [[a, 42, c], [42, b, c], [a, b, 42]]]).mesh
    assert not mesh.on_boundary.any()
    assert smallest_angles(mesh).min() > 20
    assert mesh.area == pytest.approx(BALL.area)


@pytest.mark.parametrize("faces", [[[0, 1, 99]], [[0, 1, -1]], [[0.5, 1, 2]], [], [[0, 0, 1]]])
def test_bad_arrays_are_refused(faces):
    with pytest.raises(CurvbenchError):
        repair(BALL.vertices, faces)


@pytest.mark.parametrize("make", [moebius, cylinder])
def test_remeshing_keeps_the_surface_in_any_units_and_place(make):
    mesh = make()
    result = remesh(mesh, 600)
    assert result.vertex_count == pytest.approx(600, rel=0.1)
    assert result.area == pytest.approx(mesh.area, rel=0.01)
    assert result.euler_characteristic == mesh.euler_characteristic
    assert result.is_oriented == (make is cylinder)
    assert smallest_angles(result).min() > 15
    moved = remesh(Mesh(mesh.vertices @ TURN * 1000 + 5e4, mesh.faces), 600)
    np.testing.assert_allclose((moved.vertices - 5e4) @ TURN.T / 1000, result.vertices, atol=1e-6)


def test_poor_meshes_are_warned_of():
    with pytest.warns(CurvbenchWarning, match="slivers.*--remesh"):
        warn_if_poor(cylinder())
    with pytest.warns(CurvbenchWarning, match="too coarse.*--remesh"):
        warn_if_poor(BALL, 1.0)
    with pytest.warns(CurvbenchWarning, match="changed the area"):
        remesh(icosphere(2), 50)
    with pytest.raises(CurvbenchError, match="changed the area"):
        remesh(icosphere(2), 20)
    assert complaints(BALL, 5.0) == []


def test_the_bunny_is_closed_clean_and_well_shaped():
    mesh = bunny()
    assert (mesh.vertex_count, mesh.euler_characteristic) == (2484, 2)
    assert repair(mesh.vertices, mesh.faces).repairs == {}
    assert smallest_angles(mesh).min() > 35


def test_inspect_counts_before_the_cut(tmp_path, capsys):
    path = tmp_path / "bow-tie.obj"
    path.write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nv -1 0 0\nv 0 -1 0\nf 1 2 3\nf 1 4 5\n")
    inspect(path, json=True)
    report = json.loads(capsys.readouterr().out)
    keys = "vertices", "faces", "area", "components", "boundary_loops"
    assert [report[key] for key in keys] == [5, 2, 1, 1, 2]
    inspect(path)
    assert "Cut at 1 vertex" in capsys.readouterr().out


@pytest.mark.parametrize("size", [1, 1e-3])
def test_polygons_that_cross_themselves_are_refused_if_they_matter(tmp_path, size):
    star = size * np.exp(4j * np.pi * np.arange(5) / 5)
    points = [*((z.real, z.imag, 1) for z in star), (0, 0, 0), (1, 0, 0), (0, 1, 0)]
    lines = [f"v {x} {y} {z}" for x, y, z in points] + ["f 1 2 3 4 5", "f 6 7 8"]
    (path := tmp_path / "star.obj").write_text("\n".join(lines))
    if size == 1:
        with pytest.raises(CurvbenchError, match="cross themselves"):
            load_mesh(path)
    else:
        assert load_mesh(path).mesh.area == pytest.approx(0.5, rel=1e-3)
