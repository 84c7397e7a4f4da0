import numpy as np
import pytest
import torch
from safetensors.torch import load, save
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from curvbench.core.errors import CurvbenchError
from curvbench.curvature.calculus import Calculus
from curvbench.curvature.curvformer import Curvformer
from curvbench.curvature.stencils import ShapeEncoder, differences, second_differences
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.operators import stiffness
from curvbench.manifolds.surfaces import SURFACES
from curvbench.manifolds.triangulations import grid_faces, icosphere

UNIT, TIME = 0.7, 0.05


def jittered(mesh, amount=0.03):
    noise = np.random.default_rng(0).normal(size=mesh.vertices.shape)
    return Mesh(mesh.vertices + amount * noise, mesh.faces)


MESHES = {"open": jittered(SURFACES["elliptic-paraboloid"].mesh(6)), "closed": icosphere(1)}


@pytest.fixture(params=MESHES)
def mesh(request):
    return MESHES[request.param]


@pytest.fixture
def model():
    torch.manual_seed(0)
    model = Curvformer(in_channels=2, out_channels=2).double()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return model.eval()


def exact(mesh, **options):
    return Geometry(mesh, dtype=torch.float64, **options)


def random(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def assert_same(fast, slow, inputs):
    assert_close(fast, slow)
    grad = torch.randn_like(slow)
    assert_close(
        *(torch.autograd.grad(y, inputs, grad, materialize_grads=True) for y in (fast, slow))
    )


def test_stencils_equal_their_formulas_edge_by_edge(mesh):
    geometry, count = exact(mesh), mesh.vertex_count
    alpha, beta = random(2 * len(mesh.edges), 3), random(2 * len(mesh.edges), 3)
    u, g = random(count, 3, 2), random(count, 2, 3, 2)
    first, second = [0] * count, [0] * count
    for edge, (i, j) in enumerate(geometry.edges.T.tolist()):
        chord = (geometry.positions[j] - geometry.positions[i]) / UNIT
        e = geometry.frames[i] @ chord
        e = e * chord.norm() / e.norm()
        carried = torch.tensordot(geometry.transport[edge], g[j], 1)
        a, b = alpha[edge, :, None], beta[edge, :, None]
        first[i] = first[i] + a * (u[j] - u[i])
        second[i] = second[i] + a * (u[j] - u[i] - torch.tensordot(e, g[i], 1))
        second[i] = second[i] + b * torch.tensordot(e, carried - g[i], 1)
    assert_same(differences(alpha, u, geometry), torch.stack(first), [alpha, u])
    fast = second_differences(alpha, beta, u, g, geometry, UNIT)
    assert_same(fast, torch.stack(second), [alpha, beta, u, g])


def test_second_differences_of_a_linear_function_vanish():
    points = jittered(SURFACES["wrinkle"].mesh(6), 0.2).vertices * [1, 1, 0]
    geometry = exact(Mesh(points, grid_faces((6, 6))))
    u = (geometry.positions @ random(3, 2))[..., None]
    gradient = Calculus(geometry, UNIT, TIME).vertex_gradient(u)
    alpha, beta = random(2, geometry.edges.shape[1], 2)
    result = second_differences(alpha, beta, u, gradient, geometry, UNIT)
    assert_close(result, torch.zeros_like(u))


def test_the_divergence_of_the_gradient_is_the_cotangent_laplacian(mesh):
    calculus, u = Calculus(exact(mesh), UNIT, TIME), random(mesh.vertex_count, 2, 3)
    expected = -torch.tensordot(torch.tensor(stiffness(mesh).toarray()), u, 1)
    assert_same(calculus.divergence(calculus.face_gradient(u)), expected, [u])


def test_diffusion_equals_a_dense_solve(mesh):
    load, boundary_values = random(mesh.vertex_count, 2, 3), random(mesh.vertex_count, 1, 3)
    matrix = torch.tensor(np.diag(mesh.vertex_areas / UNIT**2) + TIME * stiffness(mesh).toarray())
    rim = torch.tensor(mesh.on_boundary)[:, None]
    held = torch.linalg.solve(
        torch.where(rim, torch.eye(len(matrix)), matrix),
        torch.where(rim, boundary_values[:, 0], load[:, 0]),
    )
    slow = torch.stack([held, torch.linalg.solve(matrix, load[:, 1])], dim=1)
    fast = Calculus(exact(mesh), UNIT, TIME).diffuse(load, boundary_values)
    assert_same(fast, slow, [load, boundary_values])


def test_shape_codes_shrink_with_the_triangles():
    torch.manual_seed(0)
    encode = ShapeEncoder(8)
    coarse, fine = (encode(Geometry(SURFACES["torus"].mesh(n)), UNIT) for n in (48, 96))
    for before, after in zip(coarse, fine, strict=True):
        assert after.abs().mean() < 0.65 * before.abs().mean()


def test_frames_do_not_matter(model, mesh):
    x = random(2, mesh.vertex_count, 2)
    angles = np.random.default_rng(0).uniform(0, 7, mesh.vertex_count)
    assert_close(model(x, exact(mesh, frame_angles=angles)), model(x, exact(mesh)))


def test_the_order_of_vertices_faces_and_corners_does_not_matter(model, mesh):
    rng, x = np.random.default_rng(0), random(2, mesh.vertex_count, 2)
    order = rng.permutation(mesh.vertex_count)
    faces = np.roll(rng.permutation(order.argsort()[mesh.faces]), 1, axis=1)
    shuffled = exact(Mesh(mesh.vertices[order], faces))
    assert_close(model(x[:, order], shuffled), model(x, exact(mesh))[:, order])


def test_rigid_motion_does_not_matter_but_stretching_does(model, mesh):
    x = random(2, mesh.vertex_count, 2)
    moved = Rotation.from_rotvec([0.3, -1.1, 2.0]).apply(mesh.vertices) + np.array([5, -2, 9])
    expected = model(x, exact(mesh))
    assert_close(model(x, exact(Mesh(moved, mesh.faces))), expected)
    stretched = model(x, exact(Mesh(mesh.vertices * [2, 1, 1], mesh.faces)))
    assert (stretched - expected).abs().max() > 1e-2


def test_the_unit_is_the_first_training_shape_s_and_is_saved(model, mesh):
    x = random(1, mesh.vertex_count, 2)
    small, large = exact(mesh), exact(Mesh(3 * mesh.vertices, mesh.faces))
    assert_close(model(x, large), model(x, small))
    model.train()(x, small)
    assert not torch.allclose(model(x, large), model(x, small))
    loaded = Curvformer(in_channels=2, out_channels=2).double()
    loaded.load_state_dict(load(save(model.state_dict())))
    assert_close(loaded(x, large), model(x, large))


def test_every_parameter_gets_a_gradient_even_where_the_input_is_flat(model, mesh):
    x = torch.ones(2, mesh.vertex_count, 2, dtype=torch.float64)
    x[1] = random(mesh.vertex_count, 2).detach()
    model(x, exact(mesh)).square().sum().backward()
    for name, parameter in model.named_parameters():
        assert 0 < parameter.grad.abs().max() < np.inf, name


@pytest.mark.slow
def test_the_output_converges_under_refinement(model):
    def at_coarse_vertices(subdivisions):
        geometry = exact(icosphere(subdivisions))
        with torch.no_grad():
            return model(geometry.positions[None, :, :2].sin(), geometry)[:, :162]

    outputs = torch.stack([at_coarse_vertices(n) for n in (3, 4, 5)])
    first, second = outputs.diff(dim=0).flatten(1).norm(dim=1)
    assert second < 0.8 * first  # The ratio tends to ½ once the codes shrink in step with the mesh.


@pytest.mark.parametrize("kind", ["needle", "cap"])
def test_slivers_leave_the_output_bounded(model, kind):
    mesh = SURFACES["torus"].mesh(24)
    vertices = mesh.vertices.copy()
    a, b, c = mesh.faces[40]
    target = vertices[b] if kind == "needle" else (vertices[b] + vertices[c]) / 2
    vertices[a] = target + 1e-4 * (vertices[a] - target)
    model = model.float()
    plain, thin = (
        model(geometry.positions[None, :, :2].sin(), geometry)
        for geometry in (Geometry(mesh), Geometry(Mesh(vertices, mesh.faces)))
    )
    assert thin.abs().max() < 2 * plain.abs().max()


def test_bad_sizes_are_explained():
    with pytest.raises(CurvbenchError, match="at least 2 channels"):
        Curvformer(in_channels=1, out_channels=1, channels=1)
