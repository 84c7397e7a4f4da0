import numpy as np
import pytest
import torch

from curvbench.core.errors import CurvbenchError
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.surfaces import SURFACES

MESH = SURFACES["wrinkle"].mesh(9)
ANGLES = np.random.default_rng(0).uniform(0, 7, MESH.vertex_count)
PLAIN = Geometry(MESH, dtype=torch.float64)
TURNED = Geometry(MESH, frame_angles=ANGLES, dtype=torch.float64)


def test_frame_angles_turn_frames_anticlockwise_about_the_normal():
    first, second = PLAIN.frames.numpy().transpose(1, 2, 0)
    expected = np.cos(ANGLES) * first + np.sin(ANGLES) * second
    np.testing.assert_allclose(TURNED.frames[:, 0], expected.T, atol=1e-12)
    torch.testing.assert_close(torch.linalg.cross(*TURNED.frames.unbind(1)), PLAIN.normals)


def test_gradient_and_transport_are_the_same_in_space_whatever_the_frames():
    def in_space(geometry):
        receivers, senders = geometry.edges
        slopes = (geometry.gradient @ geometry.positions[:, :1].sin()).view(-1, 2, 1)
        return geometry.frames[receivers].mT @ geometry.transport @ slopes[senders]

    torch.testing.assert_close(in_space(TURNED), in_space(PLAIN))


def test_transport_takes_an_edge_as_its_sender_sees_it_to_the_edge_as_its_receiver_does():
    receivers, senders = TURNED.edges
    chords = (TURNED.positions[receivers] - TURNED.positions[senders])[..., None]
    leaving, arriving = (
        torch.nn.functional.normalize(TURNED.frames[end] @ chords) for end in (senders, receivers)
    )
    torch.testing.assert_close(TURNED.transport @ leaving, arriving)


def test_the_torus_has_its_known_curvatures():
    mesh, exact = SURFACES["torus"].sample()
    geometry = Geometry(mesh)
    np.testing.assert_allclose(geometry.curvature, exact.gaussian_curvature, atol=0.05)
    np.testing.assert_allclose(geometry.principal_curvatures[:, 1], -1, atol=0.02)
    assert geometry.principal_directions[:, 0, 2].abs().max() < 0.06  # round the z axis


def test_neighbours_and_eigenbasis_are_kept():
    assert PLAIN.neighbours(5) is PLAIN.neighbours(5)
    assert PLAIN.neighbours(5)[:, 0].tolist() == list(range(MESH.vertex_count))
    assert not PLAIN.neighbours(20).equal(PLAIN.neighbours(20, geodesic=True))
    assert PLAIN.eigenbasis(4) is PLAIN.eigenbasis(4)
    assert PLAIN.eigenbasis(4).eigenvectors.shape == (MESH.vertex_count, 4)


def test_the_wrong_number_of_frame_angles_is_refused():
    with pytest.raises(CurvbenchError, match="each of the 81 vertices"):
        Geometry(MESH, frame_angles=np.zeros(3))
