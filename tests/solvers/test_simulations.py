"""The core suite's element solvers: orders of convergence, invariants and outside checks."""

from functools import cache
from itertools import pairwise

import numpy as np
import potpourri3d
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from curvbench.core.arrays import unit
from curvbench.manifolds.families.blobs import Blob
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.triangulations import grid_faces, icosphere
from curvbench.pdes import Barkley, NavierStokes, Poisson, VectorPoisson
from curvbench.solvers.simulations import simulation_of
from curvbench.symbolic.waves import PlaneWaves

BLOB = Blob.draw(np.random.default_rng(3))
MESH = BLOB.mesh(np.random.default_rng(0), 200)


def solver(physics, mesh, refinements, dt=0.0, onto=BLOB.project, **settings):
    exact = {"curved": False, "dtype": "f8", "locate": onto and (lambda w: onto(w @ mesh.vertices))}
    return simulation_of(physics)(physics, mesh, dt, refinements, **exact | settings)


def solved(simulation, fields, frames=1):
    state = simulation.start({name: values[None] for name, values in fields.items()})
    for _ in range(frames):
        state = simulation.advance(state)
    return {name: values[0] for name, values in simulation.sample(state).items()}


def distance(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def orders(errors):
    return [np.log2(coarse / fine) for coarse, fine in pairwise(errors)]


@pytest.mark.parametrize(
    "physics", [Poisson(highest_wavenumber=3), VectorPoisson(highest_wavenumber=3)]
)
@pytest.mark.parametrize(("refinements", "order"), [(0, 2), (2, 3), (3, 4), (4, 5)])
def test_steady_solves_converge_to_the_manufactured_solution(physics, refinements, order):
    waves, errors = physics.draw(np.random.default_rng(0), MESH), []
    for subdivisions in (2, 3) if refinements else (3, 4):
        sphere = icosphere(subdivisions)
        simulation = solver(physics, Mesh(BLOB.project(sphere.vertices), sphere.faces), refinements)
        exact = physics.manufactured(waves, simulation.points, BLOB.normal_jet(simulation.points))
        ((name, ours),) = solved(simulation, {n: exact[n] for n in physics.inputs}).items()
        errors.append(distance(ours, exact[name][simulation.nodes.of_vertices]))
    # A vector is only as good as its tangent plane, which on curved cells is an order behind.
    assert orders(errors)[0] > order - bool(physics.vectors and refinements) - 0.3


def harmonic(points, degree):
    """Re (x + iy)ˡ, and its gradient along the unit sphere."""
    z = points[:, 0] + 1j * points[:, 1]
    gradient = (degree * z[:, None] ** (degree - 1) * [1, 1j, 0]).real
    return (z**degree).real, gradient - degree * (z**degree).real[:, None] * points


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("is_rotated", [False, True])
def test_the_connection_laplacian_has_the_spheres_eigenvalues(degree, is_rotated):
    simulation = solver(VectorPoisson(), icosphere(2), 4, onto=unit)
    _, f = harmonic(simulation.points, degree)
    f = np.cross(simulation.points, f) if is_rotated else f
    eigenvalue = degree * (degree + 1) - 1
    v = solved(simulation, {"f": f})["v"]
    assert distance((1 + eigenvalue) * v, f[simulation.nodes.of_vertices]) < 1e-4


def test_the_connection_laplacian_is_potpourri3ds():
    mesh = BLOB.mesh(np.random.default_rng(1), 2000)
    theirs = potpourri3d.MeshVectorHeatSolver(mesh.vertices, mesh.faces)
    first, second, _ = theirs.get_tangent_frames()
    f, mass = np.sin(2 * mesh.vertices[:, [1, 2, 0]]), mesh.vertex_areas
    matrix = sparse.diags_array(mass) + theirs.get_connection_laplacian()
    v = spsolve(matrix.tocsc(), mass * (f * (first + 1j * second)).sum(axis=1))
    simulation = solver(VectorPoisson(), mesh, 2)
    ours = solved(simulation, {"f": np.sin(2 * simulation.points[:, [1, 2, 0]])})["v"]
    assert distance(v.real[:, None] * first + v.imag[:, None] * second, ours) < 0.02


@pytest.mark.parametrize("degree", [1, 2, 4])
def test_flow_on_the_sphere_decays_at_its_rate_and_rigid_rotation_persists(degree):
    simulation = solver(NavierStokes(viscosity=0.02), sphere := icosphere(2), 3, 1.0, unit)
    start = {"vorticity": harmonic(simulation.points, degree)[0]}
    expected = np.exp(-0.02 * (degree * (degree + 1) - 2)) * harmonic(sphere.vertices, degree)[0]
    assert distance(solved(simulation, start)["vorticity"], expected) < 2e-3


def test_a_pattern_drifts_on_a_rotation_as_rossby_and_haurwitz_found():
    simulation = solver(
        NavierStokes(viscosity=1e-9), sphere := icosphere(2), 3, 1.0, unit, courant=0.3
    )
    rotation, degree, points = 0.8, 3, simulation.points
    start = {"vorticity": 2 * rotation * points[:, 2] + harmonic(points, degree)[0]}
    x, y, z = sphere.vertices.T
    drift = rotation * (1 - 2 / (degree * (degree + 1)))
    pattern = (((x + 1j * y) * np.exp(-1j * drift)) ** degree).real
    assert distance(solved(simulation, start)["vorticity"] - 2 * rotation * z, pattern) < 0.01


@pytest.mark.parametrize("refinements", [0, 2])
def test_flow_without_viscosity_keeps_its_energy_and_enstrophy(refinements):
    simulation = solver(
        physics := NavierStokes(viscosity=1e-12), MESH, refinements, 2.0, courant=0.05
    )
    start = physics.start(np.random.default_rng(0), simulation.points)["vorticity"]
    state, mass, found = simulation.start({"vorticity": start[None]}), simulation.space.mass, []
    for _ in range(2):
        vorticity = state.fields["vorticity"][0, :, 0].copy()
        stream = spsolve(
            simulation.grid.stiffness + 1e-9 * sparse.diags_array(mass), mass * vorticity
        )
        found.append((vorticity, [stream @ (mass * vorticity), mass @ vorticity**2]))
        state = simulation.advance(state)
    assert distance(found[1][0], found[0][0]) > 0.5
    np.testing.assert_allclose(found[1][1], found[0][1], rtol=1e-3)


GENTLE = {
    NavierStokes(viscosity=0.03): lambda u: {"vorticity": 2 * u},
    Barkley(diffusivity=0.05, epsilon=0.2): lambda u: {"u": 0.5 + 0.2 * u, "v": 0.3 - 0.1 * u},
}
SMOOTH = PlaneWaves.in_band(np.random.default_rng(0), (1, 2))


def evolved(physics, mesh, refinements, **settings):
    simulation = solver(physics, mesh, refinements, 0.5, **settings)
    return solved(simulation, GENTLE[physics](SMOOTH(simulation.points)))[physics.targets[0]]


@pytest.mark.parametrize(
    ("physics", "setting"), list(zip(GENTLE, ["courant", "step"], strict=True))
)
def test_steps_are_of_second_order(physics, setting):
    *coarse, fine = (evolved(physics, MESH, 0, **{setting: x}) for x in (0.1, 0.05, 0.004))
    assert orders([distance(x, fine) for x in coarse])[0] == pytest.approx(2, abs=0.35)


@cache
def on_blob(physics, subdivisions, refinements):
    mesh = Mesh(BLOB.project((sphere := icosphere(subdivisions)).vertices), sphere.faces)
    steps = {"step": 0.02} if isinstance(physics, Barkley) else {"courant": 0.2}
    return evolved(physics, mesh, refinements, **steps)


@pytest.mark.parametrize("physics", GENTLE)
@pytest.mark.parametrize(("refinements", "order", "coarse"), [(0, 2, 3), (2, 2, 2), (3, 3, 1)])
def test_evolutions_converge_in_space(physics, refinements, order, coarse):
    shared = slice(icosphere(coarse).vertex_count)  # Subdivision keeps the first vertices.
    reference = on_blob(physics, 3, 3)[shared]
    errors = [
        distance(on_blob(physics, coarse + i, refinements)[shared], reference) for i in (0, 1)
    ]
    assert orders(errors)[0] > order - 0.5


SPIRAL = Barkley(diffusivity=1, recovery_diffusivity=0.01, a=0.8, b=0.05, epsilon=0.02)
FREQUENCY, WAVENUMBER = 1.838, 0.572  # of Sandstede and Scheel's flat spiral


def frequency_at(simulation, fields, vertex, frames):
    """From the last two times at which v rises through 0.3."""
    state, v = simulation.start({name: x[None] * 1.0 for name, x in fields.items()}), []
    for _ in range(frames):
        v.append(simulation.sample(state := simulation.advance(state))["v"][0, vertex] - 0.3)
    rises = [i + a / (a - b) for i, (a, b) in enumerate(pairwise(v)) if a < 0 <= b]
    return 2 * np.pi / (simulation.dt * (rises[-1] - rises[-2]))


def test_a_flat_spiral_turns_at_its_published_frequency():
    grid = np.mgrid[-9:9:28j, -9:9:28j, 0:1].reshape(3, -1).T
    simulation = solver(
        SPIRAL, Mesh(grid, grid_faces((28, 28))), 3, 0.1, None, step=0.5, dtype="f4"
    )
    x, y, _ = simulation.points.T
    vertex = KDTree(grid).query([6, 0, 0])[1]
    frequency = frequency_at(simulation, {"u": x > 0, "v": 0.4 * (y > 0)}, vertex, 200)
    assert frequency == pytest.approx(FREQUENCY, rel=0.01)


def test_waves_of_the_spirals_wavenumber_have_its_frequency():
    """Round a tube whose girth is one wavelength."""
    angle, z = (x.ravel() for x in np.mgrid[0 : 2 * np.pi : 2 * np.pi / 24, 0:1:0.5])

    def onto_tube(points):
        return np.c_[unit(points[:, :2]) / WAVENUMBER, points[:, 2]]

    tube = Mesh(
        onto_tube(np.c_[np.cos(angle), np.sin(angle), z]), grid_faces((24, 2), (True, False))
    )
    simulation = solver(SPIRAL, tube, 4, 0.05, onto_tube, step=0.1)
    x, y, _ = simulation.points.T
    frequency = frequency_at(
        simulation, {"u": (x > 0) & (y > 0), "v": 0.7 * ((x < 0) & (y > 0))}, 0, 500
    )
    assert frequency == pytest.approx(FREQUENCY, rel=0.003)


@pytest.mark.parametrize("physics", [Barkley(), NavierStokes()])
def test_a_sample_does_not_depend_on_its_batch(physics):
    simulation = simulation_of(physics)(physics, MESH, physics.dt, 2)
    starts = [physics.start(np.random.default_rng(i), MESH.vertices) for i in range(10)]
    fields = {name: np.stack([start[name] for start in starts]) for name in physics.inputs}
    together, alone = (
        simulation.sample(
            simulation.advance(simulation.lift({n: x[some] for n, x in fields.items()}))
        )
        for some in (slice(None), [5])
    )
    for name in physics.targets:
        np.testing.assert_allclose(together[name][[5]], alone[name], atol=1e-5)


def test_logits_recover_a_front_that_rises_within_an_edge():
    def fields(points):
        return dict.fromkeys("uv", 1 / (1 + np.exp(-12 * points[None, :, 0])))

    def error(logits):
        simulation = solver(Barkley(), MESH, 3, 0.5, None, curved=True, logits=logits)
        lifted = simulation.lift(fields(MESH.vertices))[0].start["u"][:, 0]
        return distance(lifted, fields(simulation.points)["u"][0])

    assert error(logits=True) < error(logits=False) / 5
