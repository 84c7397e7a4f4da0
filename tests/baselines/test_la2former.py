import numpy as np
import pytest
import torch
from torch.testing import assert_close

from curvbench.baselines.attention.la2former import LA2Former, LocalAttention, SoftMask, patches
from curvbench.core.errors import CurvbenchError, NotApplicable
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.surfaces import SURFACES
from curvbench.manifolds.triangulations import icosphere
from tests.baselines import la2former_reference as literal

POINTS = 40


@pytest.fixture
def cloud():
    torch.manual_seed(0)
    mesh = Mesh(np.random.default_rng(0).normal(size=(POINTS, 3)), np.zeros((0, 3), np.int64))
    return Geometry(mesh, mass=np.ones(POINTS), dtype=torch.float64)


def randomised(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return module.double()


def assert_same(fast, slow, inputs):
    assert_close(fast, slow)
    grad = torch.randn_like(slow)
    gradients = torch.autograd.grad(fast, inputs, grad)
    assert_close(gradients, torch.autograd.grad(slow, inputs, grad))
    assert all(gradient.abs().max() > 1e-9 for gradient in gradients)


@pytest.mark.parametrize("heads", [1, 2, 8])
@pytest.mark.parametrize("count", [7, POINTS + 3])
def test_local_attention_equals_the_equations(cloud, heads, count):
    layer = randomised(LocalAttention(5, 16, neighbours=count, heads=heads, sharpness=1.7))
    h = torch.randn(3, POINTS, 5, dtype=torch.float64, requires_grad=True)
    slow = literal.local_attention(layer, h, cloud.neighbours(count))
    assert_same(layer(h, patches(cloud, count)), slow, [h, *layer.parameters()])


def test_the_network_equals_the_equations(cloud):
    model = randomised(LA2Former(in_channels=2, out_channels=3, layers=2, heads=2))
    x = torch.randn(2, POINTS, 2, dtype=torch.float64, requires_grad=True)
    slow = literal.la2former(model, x, cloud.unit_positions)
    assert_same(model(x, cloud), slow, [x, *model.parameters()])


def test_a_sharp_mask_keeps_the_count_that_it_reports():
    model = LA2Former(in_channels=1, out_channels=1, layers=2, neighbours=11, sharpness=50)
    mask = model.blocks[1].mix.near.mask
    mask.reach.data = torch.tensor(0.25).logit()
    assert model.neighbour_counts() == pytest.approx([6, 3.5])
    assert mask().tolist() == pytest.approx([1] * 3 + [0] * 8, abs=1e-6)


def test_geodesic_patches_are_used_and_need_faces(cloud):
    wrinkle = Geometry(SURFACES["wrinkle"].mesh(9), dtype=torch.float64)
    in_space = randomised(LA2Former(in_channels=1, out_channels=1))
    on_surface = LA2Former(in_channels=1, out_channels=1, geodesic=True).double()
    on_surface.load_state_dict(in_space.state_dict())
    x = torch.randn(1, 81, 1, dtype=torch.float64)
    assert not torch.allclose(in_space(x, wrinkle), on_surface(x, wrinkle))
    with pytest.raises(NotApplicable, match="need faces"):
        on_surface(x[:, :POINTS], cloud)


def test_bad_sizes_are_explained(cloud):
    with pytest.raises(CurvbenchError, match="must be positive"):
        SoftMask(0)
    with pytest.raises(CurvbenchError, match=r"patches\(geometry, 5\)"):
        LocalAttention(4, 4, neighbours=5)(torch.ones(1, POINTS, 4), patches(cloud, 6))


def test_more_neighbours_than_vertices_in_a_batch_of_one():
    geometry, model = (
        Geometry(icosphere(0)),
        LA2Former(in_channels=2, out_channels=1, neighbours=30),
    )
    x = torch.randn(8, 12, 2, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(model(x[:1], geometry), model(x, geometry)[:1])
