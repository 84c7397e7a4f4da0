"""What tells poissonnet, geotransolver, ab-upt and linearno from imitations."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.nn.functional import gelu, softplus
from torch.testing import assert_close

from curvbench.baselines.attention.ab_upt import ABUPT, Block, rotary_codes, sample
from curvbench.baselines.attention.geotransolver import (
    GAIN,
    ContextAttention,
    GeoTransolver,
    ball_moments,
    find_balls,
)
from curvbench.baselines.attention.linearno import SummaryAttention
from curvbench.baselines.attention.transolver import SliceAttention
from curvbench.baselines.spectral.poissonnet import Faces, PoissonBlock, PoissonNet
from curvbench.core.errors import CurvbenchError
from curvbench.layers.geometry import Geometry
from curvbench.layers.sampling import farthest_points
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.triangulations import icosphere
from curvbench.models.registry import find_model

pytestmark = pytest.mark.usefixtures("seeded_in_float64")

NAMES = "poissonnet", "geotransolver", "ab-upt", "linearno"
BALL = icosphere(2)
JITTERED = BALL.vertices + np.random.default_rng(0).uniform(-0.05, 0.05, BALL.vertices.shape)
TWO_BODIES = np.r_[JITTERED, 2 * JITTERED + 5], np.r_[BALL.faces, BALL.faces + 162]


def on(vertices=JITTERED, faces=BALL.faces):
    return Geometry(Mesh(vertices, faces), dtype=torch.float64)


def test_poissonnet_integrates_even_a_spike_back_to_itself_less_each_bodys_mean():
    geometry, h = on(*TWO_BODIES), torch.randn(2, 324, 3)
    h[0] = torch.eye(324, 3)
    faces, mass = Faces(geometry, 0.7), geometry.mass.view(2, 162, 1)
    bodies = h.view(2, 2, 162, 3)
    expected = bodies - (mass * bodies).sum(2, keepdim=True) / mass.sum(1, keepdim=True)
    assert_close(faces.integrate(faces.gradient(h)), expected.view_as(h))


def test_poissonnet_integrates_a_quarter_turn_to_zero_only_on_a_closed_mesh():
    def integral(geometry):
        faces = Faces(geometry, 1.0)
        x, y = faces.gradient(torch.randn(2, 162, 3)).unbind(1)
        return faces.integrate(torch.stack([-y, x], dim=1)).abs().max()

    assert integral(on()) < 1e-12 < 0.01 < integral(on(faces=BALL.faces[1:]))


def test_poissonnets_sources_solve_a_screened_poisson_equation():
    """On the unit sphere, −Δz = 2z."""
    geometry = on(icosphere(3).vertices, icosphere(3).faces)
    z = geometry.positions[None, :, 2:]
    expected = torch.cat([r * (z / (1 + 2 * (0.5 * r) ** 2) + 3) for r in (1, 2)])
    assert_close(Faces(geometry, 0.5).smooth(torch.cat([z, z]) + 3), expected, atol=0.01, rtol=0)


def test_poissonnets_sources_gain_nothing_from_a_long_shape():
    geometry = on(BALL.vertices * [1, 1, 20])
    source = geometry.positions[None, :, 2:]
    assert Faces(geometry, 0.3).smooth(source).abs().max() <= source.abs().max()


def test_a_poissonnet_block_integrates_what_a_complex_mlp_makes_of_the_gradients():
    block, h, faces = PoissonBlock(4, 4, 0, 1, False), torch.randn(4, 162, 2), Faces(on(), 0.3)
    own, seen = block.transform, []
    own.biases[0].data.normal_()
    block.update.register_forward_pre_hook(lambda _, arguments: seen.extend(arguments))
    block(h, [], faces)
    angles, stretches = own.modulate(gelu(own.sense(h[:, BALL.faces].mean(2)))).chunk(2)
    g = torch.polar(softplus(stretches), angles) * torch.complex(*faces.gradient(h).unbind(1))
    first, second = (torch.complex(*turn.weight) for turn in own.turns)
    g = torch.tensordot(first, g, 1)
    g = torch.tensordot(second, g.sgn() * gelu(g.abs() + own.biases[0]), 1)
    u = faces.integrate(torch.stack([g.real, g.imag], dim=1))
    assert (seen[0][4:8] - u).norm() < 0.01 * u.norm()  # Its lengths are rounded at zero.


@pytest.mark.parametrize("sources", [True, False])
def test_poissonnet_ignores_the_frames_of_the_faces(sources):
    """A face's frame starts from its first corner."""
    vectors = {"in_vectors": [[1, 2, 3]], "out_vectors": [[0, 1, 2]]}
    network = PoissonNet(in_channels=4, out_channels=4, sources=sources, **vectors)
    rolled = np.array([np.roll(face, k) for k, face in enumerate(BALL.faces)])
    x = torch.randn(2, 162, 4)
    gradients = [Faces(on(faces=f), 1.0).gradient(x) for f in (BALL.faces, rolled)]
    assert not torch.allclose(*gradients)
    assert_close(network(x, on(faces=rolled)), network(x, on()))


def test_a_geotransolver_layer_is_transolvers_when_the_blend_shuts_out_the_context():
    layer, plain = ContextAttention(16, 2, 5, context=6), SliceAttention(16, 2, 5)
    assert not plain.load_state_dict(layer.state_dict(), strict=False).missing_keys
    h, context = torch.randn(2, 50, 16), torch.randn(2, 2, 5, 6)
    assert layer.blend.sigmoid() == 0.5
    assert not torch.allclose(layer(h, context), plain(h), atol=1e-3)
    layer.blend.data.fill_(50)
    assert_close(layer(h, context), plain(h))


def test_geotransolvers_last_block_reads_the_geometry_itself():
    network, x = GeoTransolver(in_channels=2, out_channels=1), torch.randn(1, 162, 2)
    calls, last = [], network.blocks[-1]
    last.register_forward_pre_hook(lambda _, arguments: calls.append(arguments))
    network(x, on()), network(x, on(JITTERED * [1, 1, 2]))
    (h, context), (_, other) = calls
    assert (last(h, context) - last(h, other)).abs().max() > 1e-3


def test_geotransolvers_vertices_get_their_balls_and_its_context_gets_every_part():
    network = GeoTransolver(in_channels=2, out_channels=1, radii=(0.5, 0.7, 1))
    x = torch.randn(2, 162, 2)
    x[1, 1:], calls = x[0, 1:], []
    network.blocks[0].register_forward_pre_hook(lambda _, arguments: calls.append(arguments))
    network(x, on()), network(x, on(JITTERED * [1, 1, 2]))
    (h, context), (_, stretched) = calls
    moved, far = (h[0] != h[1]).any(-1).numpy(), cdist(JITTERED, JITTERED)[0]
    assert moved[far < 0.5].all()
    assert not moved[far > 1.6].any()
    shape, *others = context.split(8, dim=-1)
    assert [torch.allclose(*part) for part in (shape, *others)] == [True] + [False] * 4
    assert not torch.allclose(shape, stretched[..., :8])


def test_geotransolvers_balls_have_the_moments_of_a_disc_on_any_mesh():
    """Weights 1 − d²/r² give a variance of r²/6 along each axis, and a mean d² of r²/3."""
    radius = 0.6
    for ball in icosphere(3), icosphere(4):
        geometry = on(ball.vertices, ball.faces)
        points, balls = geometry.positions, find_balls(geometry, ((radius, 64),), 1.0)
        (moments,) = ball_moments(points[None, :, 2:], points, balls)
        moments = moments.view(-1, 4, 4) / GAIN
        depth = (moments[:, 0, :3] * points).sum(1)
        assert_close(depth, torch.full_like(depth, -(radius**2) / 6), rtol=0.1, atol=0)
        slope = torch.eye(3)[2] - points[:, 2:] * points
        assert_close(moments[:, 1:, 3], slope * radius / 6, rtol=0, atol=0.015)


def test_ab_upts_queries_read_the_anchors_and_not_each_other():
    network = ABUPT(in_channels=2, out_channels=1)
    x, (places, _) = torch.randn(2, 162, 2), network.placement(on())
    sampling = sample(on(), 20, 4, 4, 1.0)
    y, anchor = network.at(x, places, sampling), int(sampling.anchors[-1])
    more_x = torch.cat([x, x[:, [anchor]], torch.randn(2, 9, 2)], dim=1)
    more_places = torch.cat([places, places[[anchor]], torch.randn(9, 7)])
    more = network.at(more_x, more_places, sampling)
    assert_close(more[:, :163], y[:, [*range(162), anchor]])
    more_places[162:] = more_places[162:].flip(0)
    more_x[:, 162:] = more_x[:, 162:].flip(1)
    assert_close(
        network.at(more_x[:, :165], more_places[:165], sampling)[:, 162:], more.flip(1)[:, :3]
    )
    places[anchor, :3] += 0.3
    assert (network.at(x, places, sampling) != y).all()


def test_ab_upt_reads_what_its_supernodes_pool_and_is_conditioned_on_the_numbers():
    network = ABUPT(in_channels=2, out_channels=1)
    x, (places, _) = torch.randn(1, 162, 2), network.placement(on())
    sampling = sample(on(), 4, 8, 4, 1.0)
    senders = {*sampling.senders[sampling.shares > 0].tolist()} - {*sampling.supernodes.tolist()}
    y, other = network.at(x, places, sampling), x.clone()
    other[:, min(senders)] += 1
    assert (network.at(other, places, sampling) != y).all()
    network.blocks[-1].modulate.weight.data.normal_()
    assert (network.at(x, places, sampling) != y).all()


def test_ab_upts_attention_depends_on_offsets_alone():
    block, h, points = Block(24, 2, 1), torch.randn(1, 30, 24), torch.randn(30, 3)

    def at(points):
        turns = rotary_codes(points, 6).repeat(1, 1, 2)
        return block(h, turns, h[:, :9], turns[:, :9], torch.zeros(1, 1, 8))

    assert_close(at(points + torch.randn(3)), at(points))
    assert not torch.allclose(at(2 * points), at(points), atol=1e-3)


def test_linearno_is_a_mean_of_low_rank_whose_summaries_ignore_how_they_are_read():
    layer, h = SummaryAttention(16, 2, rank=3), torch.randn(1, 40, 16)
    z = layer.locate(h)[0].view(40, 2, 8).transpose(0, 1)
    gathers, reads = (z @ x.weight.T / 0.5 for x in (layer.gather, layer.read))
    kernel = reads.softmax(2) @ gathers.softmax(1).mT
    assert (kernel > 0).all()
    assert_close(kernel.sum(-1), torch.ones(2, 40))
    assert torch.linalg.matrix_rank(kernel).tolist() == [3, 3]
    y, summaries = layer(h), layer.summaries(z[None])
    assert_close(y[0], layer.out((kernel @ layer.value(z)).transpose(0, 1).flatten(1)))
    layer.read.weight.data.normal_()
    assert torch.equal(layer.summaries(z[None]), summaries)
    assert not torch.allclose(layer(h), y)


def test_each_of_the_farthest_points_is_the_farthest_from_those_before():
    order, gaps = farthest_points(np.r_[JITTERED, JITTERED], 999)
    assert len(order) == 162
    distances = np.minimum.accumulate(cdist(JITTERED[order % 162], JITTERED))
    np.testing.assert_allclose(gaps[1:], distances.max(axis=1)[:-1])
    assert len(farthest_points(JITTERED, 999, 0.5)[0]) == (gaps > 0.5).sum()


@pytest.mark.parametrize("name", NAMES)
def test_the_unit_of_length_is_the_first_shapes(name):
    x, networks = torch.randn(1, 324, 2), []
    for _ in range(2):
        torch.manual_seed(0)
        networks.append(find_model(name).cls(in_channels=2, out_channels=1))
    in_millimetres = on(1000 * TWO_BODIES[0] + 300, TWO_BODIES[1])
    y = networks[0](x, on(*TWO_BODIES))
    assert_close(networks[1](x, in_millimetres), y)
    assert not torch.allclose(networks[0](x, on(2 * TWO_BODIES[0], TWO_BODIES[1])), y, atol=1e-3)


@pytest.mark.parametrize("name", NAMES[1:])
def test_the_winding_of_a_body_plays_no_part(name):
    network, x = find_model(name).cls(in_channels=2, out_channels=1), torch.randn(1, 162, 2)
    assert_close(network(x, on(faces=BALL.faces[:, ::-1])), network(x, on()))


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("geotransolver", {"radii": (0.1,)}, "for each of its radii"),
        ("geotransolver", {"radii": -1, "neighbours": 8}, "radii must be"),
        ("geotransolver", {"radii": 1, "neighbours": 1}, "neighbours must be"),
        ("ab-upt", {"width": 8, "heads": 2}, "at least 6"),
    ],
)
def test_a_size_that_cannot_work_is_refused(name, arguments, cause):
    with pytest.raises(CurvbenchError, match=cause):
        find_model(name).cls(in_channels=2, out_channels=1, **arguments)
