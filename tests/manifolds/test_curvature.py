import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from curvbench.core.errors import NotApplicable
from curvbench.manifolds.curvature import gaussian_curvature, normal_metric, principal_curvatures
from curvbench.manifolds.frames import frame_gradient, tangent_frames
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.surfaces import SURFACES

# Coarse and fine, with edges half as long.
RESOLUTIONS = {"sphere": (2, 3), "torus": (24, 48), "wrinkle": (50, 99)}


def refinement(name):
    return [SURFACES[name].sample(size) for size in RESOLUTIONS.get(name, (17, 33))]


def relative_error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("name", SURFACES)
def test_gaussian_curvature_converges_rim_included(name):
    coarse, fine = (
        relative_error(gaussian_curvature(mesh), exact.gaussian_curvature)
        for mesh, exact in refinement(name)
    )
    assert fine < min(0.55 * coarse, 0.08)


@pytest.mark.parametrize("name", ["sphere", "torus"])
def test_gauss_bonnet(name):
    mesh, _ = refinement(name)[1]
    total = gaussian_curvature(mesh) @ mesh.vertex_areas
    assert total == pytest.approx(2 * np.pi * SURFACES[name].euler_characteristic, abs=0.03)


def test_rim_of_a_bowl_is_curved_like_the_bowl():
    mesh, exact = SURFACES["elliptic-paraboloid"].sample()
    rim = mesh.on_boundary
    np.testing.assert_allclose(gaussian_curvature(mesh)[rim], exact.gaussian_curvature[rim], 0.25)


def test_curvature_ignores_motion_and_winding_and_scales_with_the_unit():
    mesh = SURFACES["wrinkle"].mesh(12)
    moved = 1000 * Rotation.from_rotvec([0.3, 1, -2]).apply(mesh.vertices) + 5
    other = gaussian_curvature(Mesh(moved, mesh.faces[:, ::-1]))
    np.testing.assert_allclose(1e6 * other, gaussian_curvature(mesh), atol=1e-9)


def test_curvature_needs_no_orientation_but_frames_do():
    mesh, exact = SURFACES["torus"].sample()
    faces = mesh.faces.copy()
    faces[::3] = faces[::3, ::-1]
    jumbled = Mesh(mesh.vertices, faces)
    assert relative_error(gaussian_curvature(jumbled), exact.gaussian_curvature) < 0.03
    with pytest.raises(NotApplicable, match="two sides"):
        tangent_frames(jumbled)


def test_a_lone_triangle_is_flat():
    triangle = Mesh(np.eye(3), np.array([[0, 1, 2]]))
    assert not gaussian_curvature(triangle).any()
    assert not principal_curvatures(triangle)[0].any()


@pytest.mark.parametrize("compute", [gaussian_curvature, principal_curvatures, tangent_frames])
def test_point_clouds_are_refused(compute):
    with pytest.raises(NotApplicable, match="point cloud"):
        compute(Mesh(np.eye(3), np.zeros((0, 3), int)))


def test_a_vertex_without_a_normal_is_named():
    with pytest.raises(NotApplicable, match="Vertex 3 has no tangent plane"):
        tangent_frames(Mesh(np.eye(4)[:, :3], np.array([[0, 1, 2]])))


@pytest.mark.parametrize("name", sorted(set(SURFACES) - {"sphere"}))
def test_principal_curvatures_and_directions_converge(name):
    errors = []
    for mesh, exact in refinement(name):
        curvatures, directions = principal_curvatures(mesh)
        assert np.all(curvatures[:, 0] >= curvatures[:, 1])
        tensor = np.einsum("vk,vkx,vky->vxy", curvatures, directions, directions)
        errors.append(relative_error(tensor, exact.frames.mT @ exact.bending @ exact.frames))
    assert errors[1] < min(0.55 * errors[0], 0.06)


def test_a_sphere_bends_away_from_its_outward_normals():
    np.testing.assert_allclose(principal_curvatures(SURFACES["sphere"].mesh())[0], -1, atol=0.05)


@pytest.mark.parametrize(("curvature", "circle"), [(1.0, np.sin), (-1.0, np.sinh)])
def test_normal_metric_is_the_model_spaces_to_fourth_order(curvature, circle):
    radial, across = np.array([0.6, 0.8]), np.array([-0.8, 0.6])
    for r in (0.1, 0.2):
        exact = np.outer(radial, radial) + (circle(r) / r) ** 2 * np.outer(across, across)
        np.testing.assert_allclose(normal_metric(curvature, r * radial), exact, atol=r**4 / 20)


@pytest.mark.parametrize("name", SURFACES)
def test_frames_are_orthonormal_and_right_handed(name):
    mesh = SURFACES[name].mesh()
    frames = tangent_frames(mesh)
    np.testing.assert_allclose(frames @ frames.mT - np.eye(2), 0, atol=1e-12)
    np.testing.assert_allclose(np.cross(*frames.swapaxes(0, 1)), mesh.vertex_normals, atol=1e-12)


@pytest.mark.parametrize("name", SURFACES)
def test_gradient_in_frames_converges(name):
    errors, wave = [], np.array([0.4, -0.7, 0.5])
    for mesh, exact in refinement(name):
        frames, phase = tangent_frames(mesh), mesh.vertices @ wave
        components = (frame_gradient(mesh, frames) @ np.sin(phase)).reshape(-1, 2)
        truth = np.cos(phase)[:, None] * (exact.frames.mT @ exact.frames @ wave)
        errors.append(relative_error(np.einsum("va,vax->vx", components, frames), truth))
    assert errors[1] < 0.55 * errors[0]
