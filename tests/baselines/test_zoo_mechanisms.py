"""What tells each baseline from an imitation."""

import math
import warnings

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import shortest_path
from torch import nn
from torch.testing import assert_close

from curvbench.baselines.attention.fourier_transformer import FourierTransformer
from curvbench.baselines.attention.galerkin_transformer import GalerkinTransformer
from curvbench.baselines.attention.oformer import OFormer, RotaryAttention
from curvbench.baselines.attention.ono import OrthogonalAttention
from curvbench.baselines.attention.transformer import FullAttention
from curvbench.baselines.attention.transolver import SliceAttention
from curvbench.baselines.graph import mgkn
from curvbench.baselines.graph.gcn import GCN, GraphConvolution
from curvbench.baselines.graph.graph_unet import GraphUNet
from curvbench.baselines.graph.meshgraphnet import MeshGraphNet, MessagePassing
from curvbench.baselines.spectral import geo_fno, gino
from curvbench.baselines.spectral.deeponet import DeepONet
from curvbench.baselines.spectral.diffusionnet import DiffusionBlock, DiffusionNet
from curvbench.baselines.spectral.norm import NORM
from curvbench.core.errors import CurvbenchError
from curvbench.layers.blocks import with_positions
from curvbench.layers.fourier import SpectralConvolution
from curvbench.layers.geometry import Geometry
from curvbench.layers.graph import mesh_graph
from curvbench.layers.heads import merge_heads
from curvbench.layers.softmax_free import kernel_integral
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.triangulations import grid_faces, icosphere

CHANNELS = {"in_channels": 2, "out_channels": 1}
gelu = nn.functional.gelu

pytestmark = pytest.mark.usefixtures("seeded_in_float64")


def on(mesh, **options):
    return Geometry(mesh, dtype=torch.float64, **options)


def patch(rows=12, columns=10):
    x, y = np.indices((rows, columns)).reshape(2, -1) / 4
    jitter = np.random.default_rng(0).uniform(-0.04, 0.04, (rows * columns, 3))
    vertices = np.column_stack([x, y, np.sin(x) * np.cos(y)]) + jitter
    return Mesh(vertices, grid_faces((rows, columns)))


def inputs(geometry, batch=2, channels=2):
    return torch.randn(batch, geometry.vertex_count, channels)


def heard_by_first_vertex(model, geometry):
    x = inputs(geometry, batch=1).requires_grad_()
    model(x, geometry)[0, 0].sum().backward()
    return x.grad[0].any(dim=1).numpy()


def test_gcn_matches_torch_geometric():
    with warnings.catch_warnings(action="ignore"):
        reference = pytest.importorskip("torch_geometric.nn").GCNConv(5, 5)
    geometry, layer = on(patch()), GraphConvolution(5)
    reference.load_state_dict({"lin.weight": layer.linear.weight, "bias": layer.linear.bias})
    h = inputs(geometry, channels=5)
    assert_close(layer(h.transpose(0, 1), geometry).transpose(0, 1), reference(h, geometry.edges))


def test_gcn_is_the_dense_formula_and_reaches_one_hop_a_layer():
    geometry, layer = on(patch()), GraphConvolution(5)
    links = torch.eye(geometry.vertex_count).index_put(tuple(geometry.edges), torch.ones(()))
    scale, h = links.sum(1).rsqrt().diag(), torch.randn(geometry.vertex_count, 5)
    assert_close(layer(h, geometry), layer.linear(scale @ links @ scale @ h))
    hops = shortest_path(geometry.mesh.adjacency, unweighted=True, indices=0)
    np.testing.assert_equal(heard_by_first_vertex(GCN(**CHANNELS, layers=3), geometry), hops <= 3)


def test_graph_unet_equals_one_that_builds_every_pooled_graph():
    geometry, model = on(patch()), GraphUNet(**CHANNELS, width=6)
    x = inputs(geometry)

    def convolve(links, h, linear):
        links = links + 2 * torch.eye(len(links))
        scale = links.sum(1).rsqrt().diag()
        return gelu(linear(scale @ links @ scale @ h))

    def descend(links, h, depth, counts):
        counts.append(len(h))
        if depth == 3:
            return convolve(links, h, model.bottom)
        h, direction = convolve(links, h, model.down[depth]), model.pools[depth].direction
        scores, kept = (h @ direction / direction.norm()).topk(
            math.ceil((0.9, 0.8, 0.7)[depth] * len(h)), dim=0
        )
        kept = kept[:, 0]
        below = descend(
            (links @ links)[kept][:, kept], h[kept] * scores.sigmoid(), depth + 1, counts
        )
        unpooled = torch.zeros_like(h).index_copy(0, kept, below)
        return h + convolve(links, unpooled, model.up[2 - depth])

    links = torch.tensor(geometry.mesh.adjacency.sign().toarray()).double()
    for output, lifted in zip(
        model(x, geometry), model.lift(with_positions(x, geometry)), strict=True
    ):
        counts = []
        assert_close(output, model.project(lifted + descend(links, lifted, 0, counts)))
        assert counts == [120, 108, 87, 61]


def test_meshgraphnet_ignores_translation_but_not_stretching():
    mesh, model = patch(), MeshGraphNet(**CHANNELS)
    x = inputs(mesh)
    model(x, on(mesh))
    assert_close(model.edge_length, torch.pdist(on(mesh).positions[:2])[0], rtol=0.5, atol=0)
    output = model.eval()(x, on(mesh))
    assert_close(model(x, on(Mesh(mesh.vertices + 7, mesh.faces))), output)
    assert (model(x, on(Mesh(mesh.vertices * 2, mesh.faces))) - output).abs().max() > 1e-3


def test_meshgraphnet_updates_edges_and_then_vertices():
    geometry, step = on(patch()), MessagePassing(5, 3, 2)
    i, j = geometry.edges
    h, e = torch.randn(geometry.vertex_count, 2, 5), torch.randn(len(i), 2, 3)
    first_layer = step.from_edge(e) + step.from_receiver(h[i]) + step.from_sender(h[j])
    new_e = e + step.update_edge(nn.functional.silu(first_layer))
    sums = torch.zeros(len(h), 2, 3).index_add(0, i, new_e)
    new_h = h + step.update_vertex(torch.cat([h, sums], dim=-1))
    assert_close(step(h, e, mesh_graph(geometry)), (new_h, new_e))


def test_mgkn_reaches_far_only_through_its_coarse_levels():
    geometry, model = on(patch(40, 5)), mgkn.MGKN(**CHANNELS, cycles=1)
    distances = (geometry.positions - geometry.positions[0]).norm(dim=1).numpy()
    assert distances[heard_by_first_vertex(model, geometry)].max() > 5
    for kernel in [*model.down, *model.up]:
        nn.init.zeros_(kernel.matrices.weight)
    assert set(np.flatnonzero(heard_by_first_vertex(model, geometry))) == set(
        distances.argsort()[:9]
    )


def test_mgkn_applies_a_full_matrix_on_each_edge():
    geometry, kernel = on(patch()), mgkn.MatrixKernel(2, 3, 5, 5)
    links = mgkn._hierarchy(geometry, 2, 7).down[0]
    a, v = torch.randn(120, 4, 2), torch.randn(120, 4, 3)
    basis = kernel.matrices.weight.unflatten(1, (5, 3))
    matrices = torch.einsum("tbnh,ohi->tbnoi", kernel.factors(links, a), basis)
    assert (torch.linalg.matrix_rank(matrices) == 3).all()
    nearest = torch.cdist(geometry.positions[links.targets], geometry.positions).argsort()[:, :7]
    assert_close(kernel(links, a)(v), torch.einsum("tbnoi,tnbi->tbo", matrices, v[nearest]) / 7)


def test_deeponet_has_the_rank_of_its_trunk_and_multiplies_its_branches():
    geometry = on(patch())
    model = DeepONet(**CHANNELS, geometry=geometry, rank=5, sensors=20)
    nn.init.normal_(model.bias)
    x = inputs(geometry, batch=30)
    assert torch.linalg.matrix_rank(model(x, geometry)[..., 0] - model.bias) == 5
    assert heard_by_first_vertex(model, geometry).sum() == 20
    only_u, only_f = x * torch.tensor([1, 0]), x * torch.tensor([0, 1])
    if_added = model(only_u, geometry) + model(only_f, geometry) - model(0 * x, geometry)
    assert (model(x, geometry) - if_added).abs().max() > 1e-3


def test_geo_fno_sums_are_the_fft_on_an_undeformed_grid():
    layer, v = SpectralConvolution(2, 3, 2), torch.randn(3, 8, 6, 2)
    points = torch.cartesian_prod(torch.arange(8) / 8, torch.arange(6) / 6)
    waves = geo_fno.plane_waves(points, layer.wave_vectors)
    coefficients = geo_fno.fourier_sum(v.flatten(1, 2), waves, torch.ones(48))
    assert_close(coefficients, layer.to_modes(v))
    field = geo_fno.inverse_fourier_sum(layer.mix(coefficients), waves, layer.wave_vectors)
    assert_close(field, layer(v).flatten(1, 2))


@pytest.mark.parametrize("dimension", [2, 3])
def test_gino_nodes_hear_exactly_the_points_within_the_radius(dimension):
    geometry, model = on(patch()), gino.GINO(**CHANNELS, width=1)
    balls, nodes, _ = gino._latent_grid(geometry, (6,) * dimension, 1.2)
    heard = model.encoder(torch.eye(120)[..., None], balls)[..., 0] != 0
    distances = torch.cdist(geometry.unit_positions[:, :dimension], nodes[:, :dimension])
    assert heard.shape == (120, 6**dimension)
    assert torch.equal(heard, distances < 1.2 * 2 / 3)


def test_gino_reaches_any_query_at_the_least_radius():
    queries = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    cloud = on(Mesh(queries, np.zeros((0, 3), int)), mass=np.ones(500))
    balls = gino._latent_grid(cloud, (12, 12, 12), 0.87)[2]
    assert_close(balls.graph.sum(balls.weights), torch.ones(500, 1))
    with pytest.raises(CurvbenchError, match="reaches no grid node"):
        gino.GINO(**CHANNELS, radius=0.8)


def test_diffusionnet_damps_each_eigenvector_by_each_channels_time():
    basis, block = on(patch()).eigenbasis(20), DiffusionBlock(4)
    h = basis.eigenvectors[..., None].expand(-1, -1, 4).contiguous()
    decay = torch.exp(-basis.eigenvalues[:, None] * block.log_times.exp())
    assert_close(block.diffuse(h, basis), h * decay)


def test_diffusionnet_ignores_the_frames_but_sees_handedness():
    mesh, model = patch(), DiffusionNet(**CHANNELS, modes=30)
    x, angles = inputs(mesh), np.random.default_rng(0).uniform(0, 7, mesh.vertex_count)
    output = model(x, on(mesh))
    assert_close(model(x, on(mesh, frame_angles=angles)), output)
    assert (model(x, on(Mesh(mesh.vertices, mesh.faces[:, ::-1]))) - output).abs().max() > 1e-5


def test_diffusionnet_ignores_numbering_where_its_basis_ends_inside_an_eigenspace():
    mesh, model = icosphere(2), DiffusionNet(**CHANNELS, modes=6)
    x, order = inputs(mesh), np.random.default_rng(0).permutation(mesh.vertex_count)
    relabelled = Mesh(mesh.vertices[order], order.argsort()[mesh.faces])
    assert_close(model(x[:, order], on(relabelled)), model(x, on(mesh))[:, order])


def test_norm_keeps_eigenvectors_apart_and_ignores_their_signs():
    geometry = on(patch())
    model = NORM(**CHANNELS, geometry=geometry, width=3, modes=10)
    vectors, channels = geometry.eigenbasis(10).eigenvectors[..., None], torch.randn(3)
    found = model.convolve(vectors * channels, model.spectral[0])
    assert_close(found, vectors * (channels @ model.spectral[0]))
    x, signs = inputs(geometry), torch.randn(10).sign()
    before = model(x, geometry)
    model.basis *= signs
    model.inverse *= signs[:, None]
    assert_close(model(x, geometry), before)


def test_norm_carries_its_basis_to_a_mesh_that_would_rotate_it():
    mesh = icosphere(2)
    nudged = Mesh(mesh.vertices + np.random.default_rng(0).normal(0, 1e-12, (162, 3)), mesh.faces)
    trained, fresh = (NORM(**CHANNELS, geometry=on(m), modes=9) for m in (mesh, nudged))
    assert (trained.basis.abs() - fresh.basis.abs()).abs().max() > 0.01
    fresh.load_state_dict(trained.state_dict())
    x = inputs(mesh)
    assert_close(fresh(x, on(nudged)), trained(x, on(mesh)))


def test_fourier_attention_is_the_quadratic_product_with_signed_weights():
    geometry = on(patch(), mass=np.ones(120))
    layer, h = FourierTransformer(**CHANNELS, heads=2).attention[0], inputs(geometry, channels=32)
    queries, keys, values = layer.factors(h, geometry)
    weights = queries @ keys.mT / 120 / (16 + 3) ** 0.5
    assert weights.min() < 0 < weights.max()
    assert_close(layer(h, geometry), layer.out(merge_heads(weights @ values)))


@pytest.mark.parametrize(("network", "free"), [(FourierTransformer, 2), (GalerkinTransformer, 0)])
def test_softmax_free_attention_is_linear_in_the_one_factor_that_it_does_not_normalise(
    network, free
):
    geometry = on(patch())
    layer, h = network(**CHANNELS).attention[0], inputs(geometry, channels=32)
    for parameter in layer.projections.parameters():
        nn.init.normal_(parameter)
    before = [factor[..., :-3] for factor in layer.factors(h, geometry)]
    for parameter in layer.projections.parameters():
        parameter.data *= 2
    after = [factor[..., :-3] for factor in layer.factors(h, geometry)]
    assert_close(after[free], 2 * before[free])
    doubled = 2 * kernel_integral(*before, geometry.mass)
    assert_close(kernel_integral(*after, geometry.mass), doubled, rtol=0, atol=1e-3)


@pytest.mark.parametrize("network", [FourierTransformer, GalerkinTransformer, OFormer])
def test_duplicating_every_point_changes_nothing(network):
    mesh, model = patch(), network(**CHANNELS)
    twice = on(Mesh(mesh.vertices.repeat(2, 0), mesh.faces[:0]), mass=mesh.vertex_areas.repeat(2))
    x = inputs(mesh)
    assert_close(model(x.repeat_interleave(2, 1), twice)[:, ::2], model(x, on(mesh)))


def test_transolver_passes_everything_through_its_slices():
    layer, h = SliceAttention(32, 2, slices=3), 5 * torch.randn(2, 50, 32)
    assert_close(layer.weights(h).sum(-1), torch.ones(2, 2, 50))
    assert (torch.linalg.matrix_rank(layer.per_head(h)) == 3).all()


def test_rotary_attention_sees_only_differences_of_position():
    layer, h = RotaryAttention(24, 24, 2), torch.randn(2, 30, 24)
    positions, mass = torch.rand(30, 3), torch.rand(30)
    output = layer(h, h, positions, mass)
    assert_close(layer(h, h, positions + torch.randn(3), mass), output)
    for stretch in 1 + torch.eye(3):
        assert (layer(h, h, positions * stretch, mass) - output).abs().max() > 1e-2


def test_ono_basis_is_orthonormal_on_each_sample():
    layer, g = OrthogonalAttention(16, 6), torch.randn(4, 50, 16) + torch.randn(4, 1, 16)
    basis = layer.basis(g)
    assert_close(basis.mT @ basis / 50, torch.eye(6).expand(4, -1, -1), rtol=0, atol=1e-3)
    assert layer.basis(g * torch.nan).isnan().all()


def test_full_attention_matches_torchs_layer():
    layer, reference = FullAttention(12, 3), nn.MultiheadAttention(12, 3, batch_first=True)
    reference.in_proj_weight = layer.projections.weight
    reference.in_proj_bias = layer.projections.bias
    reference.out_proj = layer.out
    h = torch.randn(2, 20, 12)
    assert_close(layer(h), reference(h, h, h)[0])


def test_diffusionnet_suits_any_unit_of_length():
    def output(scale):
        torch.manual_seed(0)
        network, mesh = DiffusionNet(in_channels=1, out_channels=1, modes=16).double(), icosphere(1)
        geometry = Geometry(Mesh(scale * mesh.vertices, mesh.faces), dtype=torch.float64)
        return network(torch.randn(1, 42, 1, dtype=torch.float64), geometry)

    torch.testing.assert_close(output(1), output(1000))
