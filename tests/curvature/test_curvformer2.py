from functools import cache

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from curvbench import CurvbenchError
from curvbench.curvature.curvformer2 import PARTS, Curvformer2
from curvbench.curvature.scales import GAINS, GRADIENT_SCALE, LAPLACIAN_SCALE, TIMES, Operators
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.derivatives import fitted_derivatives, linear_derivatives
from curvbench.manifolds.families.blobs import Blob
from curvbench.manifolds.frames import tangent_frames
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.triangulations import icosphere

RNG, BALL = np.random.default_rng(0), icosphere(1)
MESH = Mesh(BALL.vertices * RNG.uniform(0.9, 1.1, (42, 3)), BALL.faces)
X, VECTOR = torch.tensor(RNG.normal(size=(11, 42, 5))), [[1, 2, 3]]


def exact(mesh=MESH, **options):
    return Geometry(mesh, dtype=torch.float64, **options)


def build(in_vectors=VECTOR, out_vectors=VECTOR, **size):
    torch.manual_seed(0)
    vectors = {"in_vectors": in_vectors, "out_vectors": out_vectors}
    return Curvformer2(in_channels=5, out_channels=5, layers=2, **vectors, **size).double()


def distance(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@cache
def sphere(subdivisions):
    """Its operators; and the harmonic xyz of degree 3, with its gradient."""
    geometry = exact(icosphere(subdivisions))
    x, y, z = geometry.positions.T
    gradient = torch.einsum("vax,xv->av", geometry.frames, torch.stack([y * z, x * z, x * y]))
    return Operators(geometry, 1.0, True, True), (x * y * z)[:, None], gradient[..., None]


def test_derivatives_of_a_harmonic_converge():
    def errors(operators, u, gradient):
        found, turned = operators.derivatives(u[None])[0], torch.stack([-gradient[1], gradient[0]])
        both = operators.divergence_and_curl(torch.stack([gradient, turned])) * GRADIENT_SCALE
        return [
            distance(found[:2] * GRADIENT_SCALE, gradient),
            distance(found[2] * LAPLACIAN_SCALE, -12 * u),
            distance(both, torch.stack([-12 * u, 0 * u, 0 * u, -12 * u])),
        ]

    coarse, fine = (np.array(errors(*sphere(n))) for n in (3, 4))
    assert fine.max() < 0.02
    assert (np.log2(coarse / fine) > [1.8, 0.9, 0.9]).all()


def test_solves_divide_by_the_eigenvalues_and_keep_the_mean():
    operators, u, gradient = sphere(3)
    scalars = operators.solve((u + 5).expand(3, -1, -1))
    vectors = operators.solve_vectors(gradient.expand(3, -1, -1, -1))
    for time, gain, scalar, vector in zip(TIMES, GAINS, scalars, vectors, strict=True):
        assert distance(scalar - 5, gain * u / (1 + 12 * time)) < 0.02
        assert distance(vector, gain * gradient / (1 + 11 * time)) < 0.02


@pytest.mark.parametrize("name", ["derivatives", "solve", "divergence_and_curl", "solve_vectors"])
def test_the_backward_pass_is_the_adjoint(name):
    shape = (3, 42, 11) if name in ("derivatives", "solve") else (3, 2, 42, 11)
    x = torch.tensor(RNG.normal(size=shape), requires_grad=True)
    operator = getattr(Operators(exact(), 0.8, True, True), name)
    assert torch.autograd.gradcheck(operator, x, fast_mode=True)


def test_fitted_gradients_of_a_short_wave_beat_linear_ones():
    mesh, k = Blob.sphere().mesh(np.random.default_rng(0), 1000), np.array([0, 0, 8])
    frames, phase = tangent_frames(mesh), mesh.vertices @ k
    fitted, linear = (
        distance(np.array([d @ np.sin(phase) for d in axes]), (frames @ k).T * np.cos(phase))
        for *axes, _ in (fitted_derivatives(mesh, frames), linear_derivatives(mesh, frames))
    )
    assert fitted < 0.6 * linear


def test_a_mesh_too_small_for_patches_keeps_linear_derivatives():
    corners = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1.0]])
    mesh = Mesh(corners, np.array([[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]]))
    frames = tangent_frames(mesh)
    both = fitted_derivatives(mesh, frames), linear_derivatives(mesh, frames)
    for fitted, linear in zip(*both, strict=True):
        np.testing.assert_array_equal(fitted.toarray(), linear.toarray())


@pytest.mark.parametrize("vectors", [(VECTOR, VECTOR), (VECTOR, []), ([], VECTOR)])
def test_frames_do_not_matter(vectors):
    network, reframed = build(*vectors), exact(frame_angles=RNG.uniform(0, 7, 42))
    assert_close(network(X, reframed), network(X, exact()))


def test_vectors_follow_a_shape_that_is_moved_rescaled_and_renumbered():
    turn, order = Rotation.from_rotvec([1, 2, 3]), RNG.permutation(42)
    moved = Mesh(1000 * turn.apply(MESH.vertices)[order] + 7, order.argsort()[MESH.faces])

    def follow(x):
        x = x[:, order].clone()
        x[..., 1:4] = x[..., 1:4] @ torch.tensor(turn.as_matrix().T)
        return x

    assert_close(build()(follow(X), exact(moved)), follow(build()(X, exact())))


def test_only_cross_products_tell_a_scalar_flow_from_its_mirror_image():
    mirror = exact(Mesh(MESH.vertices, MESH.faces[:, ::-1]))
    for without, is_alike in ((), False), (["crosses"], True):
        network = build([], [], without=without)
        assert network(X, mirror).allclose(network(X, exact())) == is_alike


@pytest.mark.parametrize("part", PARTS)
def test_each_part_can_be_left_out(part):
    """Each takes its weights with it, but for the fitted stencils, which have none."""
    whole, ablated = build(), build(without=part)
    sizes = [sum(x.numel() for x in network.parameters()) for network in (whole, ablated)]
    assert sizes[1] == sizes[0] if part == "fit" else sizes[1] < sizes[0]
    output = ablated(X, exact()).detach()
    assert output.isfinite().all()
    assert distance(output, whole(X, exact()).detach()) > 1e-3


def test_bad_arguments():
    with pytest.raises(CurvbenchError, match="crosses"):
        build(without=["cross"])
    with pytest.raises(CurvbenchError, match="even"):
        build(potentials=3)
