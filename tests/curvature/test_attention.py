"""The layers against the paper's equations, written out vertex by vertex with vectors in space."""

import numpy as np
import pytest
import torch
from safetensors.torch import load, save
from scipy.spatial.transform import Rotation

from curvbench.core.errors import CurvbenchError
from curvbench.curvature.ablations import SharedLinearMixer
from curvbench.curvature.attention import (
    CotangentReadout,
    CurvatureAwareAttention,
    CurvatureAwareMixer,
    gradient_lift,
)
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.frames import tangent_frames
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.model_spaces import model_space_transport, model_spaces
from curvbench.manifolds.operators import vertex_gradient
from curvbench.manifolds.surfaces import SURFACES
from curvbench.manifolds.transport import rotation_matrices

MESH = SURFACES["wrinkle"].mesh(6)
COUNT = MESH.vertex_count
PLAIN = Geometry(MESH, dtype=torch.float64)
TURNED = Geometry(
    MESH, frame_angles=np.random.default_rng(0).uniform(0, 7, COUNT), dtype=torch.float64
)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def randomised(layer):
    for parameter in layer.double().parameters():
        torch.nn.init.normal_(parameter, std=0.8)
    return layer


def random(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def edge_transports():
    """Γ[w][v]: from v's tangent plane to w's, through the model space that Eq. 12 chooses."""
    assert {-1, 1} <= set(model_spaces(MESH))
    frames = tangent_frames(MESH)
    rotations = rotation_matrices(model_space_transport(MESH, frames))
    transports = [{} for _ in range(COUNT)]
    for w, v, rotation in zip(*PLAIN.edges.tolist(), rotations, strict=True):
        transports[w][v] = torch.tensor(frames[w].T @ rotation @ frames[v])
    return transports


GAMMA = edge_transports()


def carried(fields, head, w):
    """Γ(η)Θ: the root's parameters (count, xyz), moved edge by edge down the tree to w."""
    parents = fields.parents
    parent = int(parents[head, w])
    if parent != w:
        return carried(fields, head, parent) @ GAMMA[w][parent].T
    earlier_roots = (parents == torch.arange(COUNT)).flatten()[: head * COUNT + w].sum()
    return fields.at_roots[earlier_roots].T @ PLAIN.frames[w]


def sigma(vectors, bias):
    return vectors * torch.sigmoid(vectors.square().sum(-1, keepdim=True) + bias)


def each_vertex_and_head(compute, heads):
    rows = [torch.stack([compute(w, i) for i in range(heads)], dim=1) for w in range(COUNT)]
    return torch.stack(rows, dim=1)


def literal_attention(layer, h):
    """Eq. 19, on h (batch, vertex, head, xyz)."""

    def update(w, i):
        a2, w1, own1, a1, w2, own2 = carried(layer.fields, i, w)
        moved = [h[:, v, i] @ gamma.T for v, gamma in GAMMA[w].items()]
        alpha = torch.stack([(h[:, w, i] @ a1) * (x @ a2) for x in moved]).softmax(0)
        message = sum(torch.outer(a * (x @ w2), w1) for a, x in zip(alpha, moved, strict=True))
        return sigma(torch.outer(h[:, w, i] @ own2, own1) + message, layer.gate_bias[i])

    return each_vertex_and_head(update, h.shape[2])


def literal_lift(scalars):
    gradient = torch.tensor(vertex_gradient(MESH).toarray()).view(COUNT, 3, COUNT)
    gradient = gradient - PLAIN.normals[..., None] * (PLAIN.normals[:, None] @ gradient)
    return torch.einsum("wxv,bvh->bwhx", gradient, scalars) * MESH.area**0.5 / (4 * np.pi)


def literal_readout(layer, h):
    scalars = each_vertex_and_head(
        lambda w, i: h[:, w, i] @ carried(layer.fields, i, w).T, h.shape[2]
    )
    return scalars.mT.flatten(2)


def assert_same_values_and_gradients(fast, slow, inputs):
    torch.testing.assert_close(fast, slow, atol=1e-10, rtol=1e-9)
    weights = torch.randn_like(slow)
    for ours, theirs in zip(
        *(torch.autograd.grad(y, inputs, weights, retain_graph=True) for y in (fast, slow)),
        strict=True,
    ):
        assert theirs.abs().max() > 1e-6
        torch.testing.assert_close(ours, theirs, atol=1e-9, rtol=1e-8)


@pytest.mark.parametrize(
    ("geometry", "heads", "depth", "batch"),
    [pytest.param(PLAIN, 3, 4, 2, marks=pytest.mark.slow), (TURNED, 2, 1, 1), (TURNED, 1, 0, 3)],
)
def test_two_stacked_layers_equal_the_equations(geometry, heads, depth, batch):
    first, second = (
        randomised(CurvatureAwareAttention(geometry, heads=heads, depth=depth)) for _ in range(2)
    )
    h = random(batch, COUNT, heads, 2)
    fast = second(first(h, geometry), geometry) @ geometry.frames
    slow = literal_attention(second, literal_attention(first, h @ geometry.frames))
    assert_same_values_and_gradients(fast, slow, [h, *first.parameters(), *second.parameters()])


def test_the_mixer_is_lift_attention_and_readout():
    mixer, h = randomised(CurvatureAwareMixer(4, PLAIN, depth=2)), random(2, COUNT, 4)
    vectors = literal_attention(mixer.attend, literal_lift(h @ mixer.potentials.weight.T))
    slow = literal_readout(mixer.read, vectors) @ mixer.project.weight.T + mixer.project.bias
    assert_same_values_and_gradients(mixer(h, TURNED), slow, [h, *mixer.parameters()])


def test_the_shared_linear_map_equals_its_definition():
    mixer, h = randomised(SharedLinearMixer(4, heads=2)), random(2, COUNT, 4)
    lifted = literal_lift(h @ mixer.potentials.weight.T)

    def update(w, i):
        score, message, own = mixer.matrices[..., i]
        here = lifted[:, w, i]
        moved = torch.stack([lifted[:, v, i] @ gamma.T for v, gamma in GAMMA[w].items()])
        alpha = (here @ score.T * moved).sum(-1, keepdim=True).softmax(0)
        total = here @ own.T + (alpha * moved).sum(0) @ message.T
        normal = PLAIN.normals[w]
        return sigma(total - torch.outer(total @ normal, normal), mixer.gate_bias[i])

    slow = each_vertex_and_head(update, 2).mT.flatten(2) @ mixer.project.weight.T
    slow = slow + mixer.project.bias
    assert_same_values_and_gradients(mixer(h, TURNED), slow, [h, *mixer.parameters()])


def test_the_mixer_ignores_rigid_motion_and_the_unit_of_length():
    mixer, h = randomised(CurvatureAwareMixer(4, PLAIN)), random(2, COUNT, 4)
    moved = Mesh(1e3 * Rotation.from_rotvec([1, 2, 3]).apply(MESH.vertices) + 7, MESH.faces)
    torch.testing.assert_close(mixer(h, Geometry(moved, dtype=torch.float64)), mixer(h, PLAIN))


def test_attention_reaches_neighbours_and_no_further():
    layer, h = randomised(CurvatureAwareAttention(PLAIN)), random(1, COUNT, 3, 2)
    (influence,) = torch.autograd.grad(layer(h, PLAIN)[0, 14, 1].sum(), h)
    reached = influence[0].abs().sum(-1).nonzero().tolist()
    assert reached == [[v, 1] for v in sorted([14, *GAMMA[14]])]


def test_zero_and_huge_vectors_give_finite_values_and_gradients():
    layer = CurvatureAwareAttention(PLAIN).double()
    for scale in (0, 1e6):
        h = (scale * random(2, COUNT, 3, 2)).detach().requires_grad_()
        gradients = torch.autograd.grad(layer(h, PLAIN).sum(), [h, *layer.parameters()])
        assert all(gradient.isfinite().all() for gradient in gradients)


def test_each_head_has_its_own_partition():
    parents = CurvatureAwareAttention(PLAIN, depth=2).fields.parents
    assert len(parents.unique(dim=0)) == 3


def test_loading_weights_brings_their_partitions():
    saved, fresh = (
        randomised(CurvatureAwareMixer(4, PLAIN, depth=depth, partition_seed=depth))
        for depth in (1, 3)
    )
    h = random(2, COUNT, 4)
    assert fresh.read.fields.at_roots.shape != saved.read.fields.at_roots.shape
    fresh(h, PLAIN).sum().backward()
    fresh.load_state_dict(load(save(saved.state_dict())))
    assert fresh(h, PLAIN).equal(saved(h, PLAIN))
    fresh(h, PLAIN).sum().backward()


@pytest.mark.parametrize(
    "other",
    [SURFACES["wrinkle"].mesh(7), Mesh(MESH.vertices, (7 * MESH.faces) % COUNT)],
    ids=["larger", "joined differently"],
)
def test_another_mesh_is_refused(other):
    layer = CurvatureAwareAttention(PLAIN)
    with pytest.raises(CurvbenchError, match="one mesh"):
        layer(torch.zeros(1, other.vertex_count, 3, 2), Geometry(other))


def test_mistakes_are_explained():
    with pytest.raises(CurvbenchError, match="at least one head"):
        CurvatureAwareAttention(PLAIN, heads=0)
    with pytest.raises(CurvbenchError, match=r"\(batch, 36, 3, 2\), not \(1, 36, 6\)"):
        CotangentReadout(PLAIN).double()(random(1, COUNT, 6), PLAIN)
    with pytest.raises(CurvbenchError, match="batch, vertex, head"):
        gradient_lift(random(COUNT, 3), PLAIN)


def test_a_vertex_with_many_neighbours_has_the_right_gradients():
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    rim = np.stack([np.cos(angles), np.sin(angles), 0.1 * np.sin(3 * angles)], axis=1)
    faces = [(20, i, (i + 1) % 20) for i in range(20)]
    cone = Geometry(Mesh(np.vstack([rim, [0, 0, 1]]), np.array(faces)), dtype=torch.float64)
    layer = randomised(CurvatureAwareAttention(cone, heads=2))
    assert torch.autograd.gradcheck(lambda h: layer(h, cone), random(2, 21, 2, 2), fast_mode=True)


def test_the_mixer_can_be_differentiated_twice():
    geometry = Geometry(MESH, dtype=torch.float64)
    torch.manual_seed(0)
    mixer = CurvatureAwareMixer(3, geometry, heads=2).double()
    h = torch.randn(2, MESH.vertex_count, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda h: mixer(h, geometry), h, fast_mode=True)
