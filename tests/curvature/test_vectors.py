"""Networks that take and return tangent vectors."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from curvbench import CurvbenchError
from curvbench.curvature import tangent
from curvbench.curvature.curv_gt_local import LocalCurvGT
from curvbench.layers.geometry import Geometry
from curvbench.layers.intrinsic import IntrinsicChannels
from curvbench.manifolds.frames import tangent_frames
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.triangulations import icosphere
from curvbench.models.registry import find_model

RNG, BALL = np.random.default_rng(0), icosphere(1)
MESH = Mesh(BALL.vertices * RNG.uniform(0.9, 1.1, (42, 3)), BALL.faces)
GEOMETRY = Geometry(MESH, dtype=torch.float64)
REFRAMED = Geometry(MESH, frame_angles=RNG.uniform(0, 7, 42), dtype=torch.float64)
X, VECTOR = torch.tensor(RNG.normal(size=(2, 42, 5))), [[1, 2, 3]]


def build(name, in_vectors=VECTOR, out_vectors=VECTOR, **size):
    torch.manual_seed(0)
    told = find_model(name).told_of(GEOMETRY, in_vectors, out_vectors)
    return find_model(name).cls(in_channels=5, out_channels=5, **told, **size).double()


@pytest.mark.parametrize("vectors", [[], VECTOR])
def test_channels_split_and_join_again(vectors):
    channels = IntrinsicChannels(5, 5, vectors, vectors)
    assert_close(channels.join(*channels.split(X, GEOMETRY), GEOMETRY), X)


def test_split_channels_do_not_change_as_the_shape_turns():
    channels, turn = IntrinsicChannels(5, 5, VECTOR, VECTOR), Rotation.from_rotvec([1, 2, 3])
    turned, x = Geometry(Mesh(turn.apply(MESH.vertices), MESH.faces), dtype=X.dtype), X.clone()
    x[..., 1:4] = X[..., 1:4] @ torch.tensor(turn.as_matrix().T)
    assert_close(channels.split(x, turned), channels.split(X, GEOMETRY))


@pytest.mark.parametrize("name", ["curv-gt", "curv-gt-local", "hermes"])
@pytest.mark.parametrize("vectors", [(VECTOR, VECTOR), (VECTOR, []), ([], VECTOR)])
def test_frames_do_not_matter_and_every_parameter_does(name, vectors):
    network = build(name, *vectors)
    assert_close(network(X, REFRAMED), y := network(X, GEOMETRY))
    y.square().sum().backward()
    assert [key for key, p in network.named_parameters() if not p.grad.abs().max() > 0] == []


def test_without_transport_the_frames_matter():
    for transport, matter in ("projection", False), ("none", True):
        network = build("curv-gt-local", transport=transport)
        assert network(X, REFRAMED).allclose(network(X, GEOMETRY)) != matter
    with pytest.raises(CurvbenchError, match="parallel"):
        LocalCurvGT(in_channels=1, out_channels=1, transport="paralel")


def test_projection_is_parallel_transport_to_second_order():
    def gap(mesh):
        frames, transports = tangent_frames(mesh), tangent.TRANSPORTS
        return abs(transports["parallel"](mesh, frames) - transports["projection"](mesh, frames))

    assert gap(icosphere(2)).mean() / gap(icosphere(3)).mean() == pytest.approx(4, rel=0.1)
