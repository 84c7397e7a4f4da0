"""The transport equation, integrated numerically, is the reference throughout."""

from itertools import pairwise

import numpy as np
import potpourri3d
import pytest
from scipy.integrate import solve_ivp

from curvbench.manifolds.frames import directed_edges, in_frames, tangent_frames
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.model_spaces import (
    half_plane_transport,
    model_space_transport,
    model_spaces,
    plane_transport,
    sphere_transport,
)
from curvbench.manifolds.surfaces import SURFACES
from curvbench.manifolds.transport import edge_transport

CHARTED = sorted(set(SURFACES) - {"sphere"})


def integrate(rate, *state):
    """Where a point, its velocity and a vector that it carries are after unit time."""
    shape = np.shape(state)
    solution = solve_ivp(
        lambda _, flat: np.ravel(rate(*flat.reshape(shape))),
        (0, 1),
        np.ravel(state),
        method="DOP853",
        rtol=1e-12,
        atol=1e-12,
    )
    return solution.y[:, -1].reshape(shape)


@pytest.mark.parametrize("seed", range(5))
def test_sphere_transport_solves_the_equation_and_keeps_inner_products(seed):
    start, *others = np.random.default_rng(seed).normal(size=(4, 3))
    start /= np.linalg.norm(start)
    velocity, vector, other = np.cross(start, others)
    velocity *= (0.5 + seed / 2) / np.linalg.norm(velocity)
    end, _, expected = integrate(
        lambda x, v, h: (v, -(v @ v) * x, -(h @ v) * x), start, velocity, vector
    )
    carried = sphere_transport(vector, start, end)
    np.testing.assert_allclose(carried, expected, atol=1e-9)
    assert carried @ sphere_transport(other, start, end) == pytest.approx(vector @ other)


@pytest.mark.parametrize("velocity", [1.5j, -0.7j, 2 + 0j, -1 + 1j, 0.3 - 2j])
def test_half_plane_transport_solves_the_equation_and_keeps_inner_products(velocity):
    def christoffel(z, a, b):  # Eq. 24
        x = -(a.real * b.imag + a.imag * b.real)
        y = a.real * b.real - a.imag * b.imag
        return (x + 1j * y) / z.imag

    start, vector, other = np.array([0.4 + 1.3j, 1 - 0.6j, 0.2 + 0.9j])
    end, _, expected = integrate(
        lambda z, v, h: (v, -christoffel(z, v, v), -christoffel(z, v, h)), start, velocity, vector
    )
    carried = half_plane_transport(vector, start, end)
    assert carried == pytest.approx(expected, abs=1e-9)
    after = (carried * half_plane_transport(other, start, end).conj()).real / end.imag**2
    assert after == pytest.approx((vector * other.conj()).real / start.imag**2)


def test_plane_transport_moves_nothing():
    vectors = np.array([1 + 2j, -3j])
    np.testing.assert_array_equal(plane_transport(vectors, vectors**2, -vectors), vectors)


@pytest.mark.parametrize("threshold", [0, 1e-3, 3.0, np.inf])
def test_the_three_model_spaces_give_the_one_rotation(threshold):
    mesh = SURFACES["wrinkle"].mesh()
    frames = tangent_frames(mesh)
    rotations = model_space_transport(mesh, frames, threshold)
    np.testing.assert_allclose(rotations, edge_transport(mesh, frames), atol=1e-12)


def test_the_choice_of_model_space_follows_curvature_in_any_unit():
    mesh, exact = SURFACES["wrinkle"].sample()
    spaces = model_spaces(mesh, threshold=3.0)
    assert set(spaces) == {-1, 0, 1}
    clear = np.abs(exact.gaussian_curvature) > 2
    np.testing.assert_array_equal(spaces[clear], np.sign(exact.gaussian_curvature[clear]))
    np.testing.assert_array_equal(model_spaces(Mesh(1e3 * mesh.vertices, mesh.faces), 3.0), spaces)


def test_edge_transport_is_exact_on_a_sphere_with_exact_normals():
    mesh, exact = SURFACES["sphere"].sample()
    receivers, senders = directed_edges(mesh)
    carried = sphere_transport(exact.frames[senders, 0], *mesh.vertices[[senders, receivers]])
    expected = in_frames(carried, exact.frames[receivers])
    np.testing.assert_allclose(edge_transport(mesh, exact.frames), expected, atol=1e-12)


def chart_coordinates(surface, resolution):
    sides = zip(surface.domain, surface.grid_shape(resolution), surface.periodic, strict=True)
    axes = [np.linspace(*ends, count, endpoint=not wraps) for ends, count, wraps in sides]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)


def transport_error(name, resolution):
    """The error for each unit of length, against many short steps along the surface itself."""
    surface = SURFACES[name]
    mesh = surface.mesh(resolution)
    frames, (receivers, senders) = tangent_frames(mesh), directed_edges(mesh)
    chosen = np.random.default_rng(0).permutation(len(senders))[:400]
    receivers, senders = receivers[chosen], senders[chosen]
    chart = chart_coordinates(surface, resolution)
    step = (chart[receivers] - chart[senders] + np.pi) % (2 * np.pi) - np.pi
    vectors = frames[senders, 0]
    normals = [
        surface.geometry_at(chart[senders] + t * step).normals for t in np.linspace(0, 1, 20)
    ]
    # The Gauss map commutes with transport.
    vectors = vectors - np.vecdot(vectors, normals[0])[:, None] * normals[0]
    for start, end in pairwise(normals):
        vectors = sphere_transport(vectors, start, end)
    angles = np.angle(edge_transport(mesh, frames)[chosen] / in_frames(vectors, frames[receivers]))
    lengths = np.linalg.norm(mesh.vertices[receivers] - mesh.vertices[senders], axis=1)
    return np.abs(angles).sum() / lengths.sum()


@pytest.mark.parametrize("name", CHARTED)
def test_edge_transport_converges_at_second_order(name):
    coarse, fine = (transport_error(name, resolution) for resolution in (48, 96))
    assert np.log2(coarse / fine) > 1.7
    assert fine < 0.01


def holonomy_error(name, resolution):
    """Round a rectangle of the chart, against the exact curvature integrated inside it."""
    surface = SURFACES[name]
    mesh = surface.mesh(resolution)
    shape = np.array(surface.grid_shape(resolution))
    index = np.arange(mesh.vertex_count).reshape(shape)
    (top, left), (bottom, right) = np.outer([1, 3], shape - 1 + surface.periodic) // [8, 8]
    sides = (
        index[top:bottom, left],
        index[bottom, left:right],
        index[bottom:top:-1, right],
        index[top, right:left:-1],
    )
    loop = np.concatenate(sides)
    rotations = edge_transport(mesh, tangent_frames(mesh))
    by_edge = dict(zip(zip(*directed_edges(mesh), strict=True), rotations, strict=True))
    holonomy = np.prod([by_edge[edge] for edge in zip(np.roll(loop, -1), loop, strict=True)])

    # The integral of K is the signed area that the normals sweep out on the unit sphere.
    chart = chart_coordinates(surface, resolution)
    axes = np.linspace(chart[index[top, left]], chart[index[bottom, right]], 150).T
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    n = surface.geometry_at(grid).normals.reshape(150, 150, 3)
    cells = np.cross(n[1:, 1:] - n[:-1, :-1], n[:-1, 1:] - n[1:, :-1]) / 2
    enclosed = np.vecdot(cells, (n[1:, 1:] + n[:-1, :-1]) / 2).sum()
    return abs(np.angle(holonomy / np.exp(1j * enclosed))), enclosed


@pytest.mark.parametrize("name", ["elliptic-paraboloid", "hyperbolic-paraboloid", "wrinkle"])
def test_holonomy_converges_to_the_enclosed_curvature(name):
    (coarse, _), (fine, enclosed) = (holonomy_error(name, size) for size in (33, 65))
    assert fine < min(0.35 * coarse, 0.05 * abs(enclosed))


@pytest.mark.parametrize("name", ["sphere", "torus"])
def test_holonomy_round_a_cap_is_its_curvature_and_round_everything_is_gauss_bonnet(name):
    mesh, exact = SURFACES[name].sample(3 if name == "sphere" else 48)
    rotations = edge_transport(mesh, tangent_frames(mesh))
    by_edge = dict(zip(zip(*directed_edges(mesh), strict=True), rotations, strict=True))
    angles = np.angle([by_edge[b, a] * by_edge[c, b] * by_edge[a, c] for a, b, c in mesh.faces])
    curvature = exact.gaussian_curvature[mesh.faces].mean(axis=1)
    cap = mesh.vertices[mesh.faces, 0].min(axis=1) > 0.7 * mesh.vertices[:, 0].max()
    assert angles[cap].sum() == pytest.approx(curvature[cap] @ mesh.face_areas[cap], rel=0.02)
    assert angles.sum() == pytest.approx(2 * np.pi * mesh.euler_characteristic, abs=1e-9)


def test_edge_transport_agrees_with_potpourri3d():
    mesh = SURFACES["torus"].mesh()
    solver = potpourri3d.MeshVectorHeatSolver(
        mesh.vertices, mesh.faces, use_intrinsic_delaunay=False
    )
    frames = np.stack(solver.get_tangent_frames()[:2], axis=1)
    entries = np.asarray(solver.get_connection_laplacian().tocsr()[*directed_edges(mesh)]).ravel()
    clear = np.abs(entries) > 0.1  # An entry is the rotation times minus a cotangent weight.
    assert clear.mean() > 0.6
    assert np.abs(np.angle(-entries / edge_transport(mesh, frames))[clear]).max() < 0.03
