from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from curvbench.core.errors import CurvbenchError, NotApplicable
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.triangulations import icosphere
from curvbench.pdes import make_physics
from curvbench.pdes.shallow_water import ShallowWater
from curvbench.solvers.simulations import simulation_of
from curvbench.solvers.spaces.gaussian_grid import GaussianGrid, synthesise
from curvbench.solvers.spaces.harmonics import angles_of, compass

WATER, SPHERE, COARSE = make_physics("shallow-water"), icosphere(3), icosphere(2)
Solver = simulation_of(WATER)

# The Earth in metres and seconds, and as the equation sees it: in radii, mean depths and seconds.
RADIUS, OMEGA, GRAVITY, DEPTH = 6.37122e6, 7.292e-5, 9.80616, 1e4
EARTH = ShallowWater(
    gravity=GRAVITY * DEPTH / RADIUS**2, rotation=OMEGA, hyperviscosity=1e-100, speed=80 / RADIUS
)


def starts(points, count=2, physics=WATER):
    states = [physics.start(np.random.default_rng(seed), points) for seed in range(count)]
    return {name: np.stack([state[name] for state in states]) for name in physics.inputs}


def rollout(solver, state, frames):
    """Each field as (frame, sample, vertex[, xyz]), without the first."""
    samples = [solver.sample(state := solver.advance(state)) for _ in range(frames)]
    return {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}


def error(found, truth):
    scales = {"height": truth["height"].std(), "velocity": np.sqrt(np.mean(truth["velocity"] ** 2))}
    return np.mean([np.sqrt(np.mean((found[k] - truth[k]) ** 2)) / scales[k] for k in scales])


@cache
def truth(refinements=Solver.truth):
    """A stored frame, and the eight after it."""
    solver = Solver.for_truth(WATER, SPHERE, WATER.dt, refinements, None)
    frames = rollout(solver, solver.start(starts(solver.points)), 11)
    return {k: x[2] for k, x in frames.items()}, {k: x[3:] for k, x in frames.items()}


def zonal(points, depth, speed):
    east = compass(*angles_of(points))[0].T
    return {"height": depth[None] / DEPTH, "velocity": (speed[:, None] * east)[None] / RADIUS}


def test_williamsons_second_case_is_steady():
    def case(points):
        z, speed = points[:, 2], 2 * np.pi * RADIUS / (12 * 86400)
        depth = (2.94e4 - (RADIUS * OMEGA * speed + speed**2 / 2) * z**2) / GRAVITY
        return zonal(points, depth, speed * np.sqrt(1 - z**2))

    solver = Solver.for_truth(EARTH, COARSE, 5 * 86400, 0, None)
    after = solver.sample(solver.advance(solver.start(case(solver.points))))
    assert error(after, case(COARSE.vertices)) < 1e-8


def test_galewskys_jet_has_the_published_extremes_after_four_hours():
    p, low, high = np.linspace(-np.pi / 2, np.pi / 2, 20001), np.pi / 7, 5 * np.pi / 14
    jet = 80 * np.exp(1 / ((p - low) * (p - high)).clip(max=-1e-3) + 4 / (high - low) ** 2)
    slope = -jet * (2 * RADIUS * OMEGA * np.sin(p) + jet * np.tan(p)) / GRAVITY
    depth = cumulative_trapezoid(slope, p, initial=0)
    depth += DEPTH - np.average(depth, weights=np.cos(p))

    solver = Solver(EARTH, COARSE, 4 * 3600, 0, truncation=86, courant=1, dtype=float)
    lat, lon = angles_of(solver.points)
    bump = 120 * np.cos(lat) * np.exp(-((3 * lon) ** 2) - (15 * (np.pi / 4 - lat)) ** 2)
    start = zonal(solver.points, np.interp(lat, p, depth) + bump, np.interp(lat, p, jet))
    (coefficients,) = solver.advance(solver.start(start)).blocks
    grid = GaussianGrid(86, 300)
    _, divergence, elevation = (
        synthesise(grid.synthesis, grid.shuffle(1) @ part) for part in np.split(coefficients, 3)
    )
    depth = DEPTH * (1 + elevation)
    assert [depth.min(), depth.max()] == pytest.approx([9052, 10182], abs=1)
    assert [divergence.min(), divergence.max()] == pytest.approx([-2.1e-6, 3.7e-6], abs=1e-7)


def test_a_small_wave_oscillates_and_decays_at_its_rates():
    still = ShallowWater(gravity=2, rotation=1e-100, hyperviscosity=1e-3)
    solver, (x, y, z) = Solver(still, COARSE, 0.7, 3, dtype=float), COARSE.vertices.T
    wave = {"height": 1 + 1e-7 * (x * y * z)[None], "velocity": np.zeros((1, len(x), 3))}
    height = solver.sample(solver.advance(solver.lift(wave)))["height"][0]
    gain = np.cos(np.sqrt(2 * 12) * 0.7) * np.exp(-1e-3 * 12**2 * 0.7)  # Its degree is 3.
    np.testing.assert_allclose(1e7 * (height - 1), gain * x * y * z, atol=1e-4)


def test_steps_are_of_order_four():
    def after(courant):
        solver = Solver(WATER, COARSE, 0.6, 0, truncation=12, courant=courant, dtype=float)
        return solver.steps, rollout(solver, solver.start(starts(solver.points)), 1)

    _, exact = after(0.02)
    (few, rough), (many, fine) = after(0.6), after(0.3)
    order = np.log(error(rough, exact) / error(fine, exact)) / np.log(many / few)
    assert order == pytest.approx(4, abs=0.2)


def test_mass_and_energy_are_conserved_without_viscosity():
    inviscid, grid = replace(WATER, hyperviscosity=1e-100, speed=0.15), GaussianGrid(3, 75)
    _, weights = np.polynomial.legendre.leggauss(38)
    weights = weights[np.unique(grid.latitudes, return_inverse=True)[1]]
    points = Mesh(grid.points, np.empty((0, 3), int))
    solver = Solver(
        inviscid, points, 0.3, 0, truncation=24, courant=0.5, dealiased=True, dtype=float
    )
    frames = rollout(solver, solver.start(starts(solver.points, physics=inviscid)), 3)
    h, v = frames["height"], frames["velocity"]
    mass, energy = h @ weights, (h * np.vecdot(v, v) + (h - 1) ** 2) @ weights
    np.testing.assert_allclose(mass / mass[0], 1, rtol=1e-13)
    np.testing.assert_allclose(energy / energy[0], 1, rtol=1e-4)


def test_the_mass_that_is_reported_is_the_waters_volume():
    volume = WATER.quantities(SPHERE, {"height": 2 + SPHERE.vertices.T})["mass"]
    assert volume == pytest.approx([8 * np.pi] * 3, rel=0.01)


def test_the_start_is_one_tangent_flow_near_geostrophic_balance():
    calm = replace(WATER, waves=1e-100)
    coarse, fine = starts(COARSE.vertices), starts(SPHERE.vertices)
    np.testing.assert_allclose(coarse["velocity"], fine["velocity"][:, : COARSE.vertex_count])
    np.testing.assert_allclose(np.vecdot(fine["velocity"], SPHERE.vertices), 0, atol=1e-14)

    balanced = starts(SPHERE.vertices, physics=calm)
    reverse = balanced | {"velocity": -balanced["velocity"]}
    solver = Solver(calm, SPHERE, calm.dt, 1)
    changes = [
        (rollout(solver, solver.lift(state), 1)["height"] - state["height"]).std()
        for state in (balanced, reverse)
    ]
    assert changes[0] < changes[1] / 2


def test_truth_is_close_to_a_finer_solve():
    assert error(truth()[1], truth(Solver.truth + 1)[1]) < 0.005


def test_each_rung_is_better_than_the_last():
    first, frames = truth()
    solvers = [Solver(WATER, SPHERE, WATER.dt, rung) for rung in range(Solver.levels)]
    errors = np.array([error(rollout(s, s.lift(first), 8), frames) for s in solvers])
    assert np.all(errors[1:] < errors[:-1] / 1.5)
    assert errors[0] < 0.5
    assert errors[-1] < 0.015
    assert error(first, frames) > 0.7


def test_the_sphere_may_be_turned_about_its_axis_and_shifted():
    turn = Rotation.from_euler("z", 0.7).as_matrix()
    moved = Mesh((SPHERE.vertices @ turn.T + [3, -2, 5]).astype("f4").astype(float), SPHERE.faces)
    first, _ = truth()
    solver, other = (Solver(WATER, mesh, WATER.dt, 2, dealiased=True) for mesh in (SPHERE, moved))
    expected = rollout(solver, solver.lift(first), 1)
    found = rollout(other, other.lift(first | {"velocity": first["velocity"] @ turn.T}), 1)
    assert error(found | {"velocity": found["velocity"] @ turn}, expected) < 1e-3


@pytest.mark.parametrize("subdivisions", [0, 1, 4])
def test_other_icospheres_are_solved_on(subdivisions):
    mesh = icosphere(subdivisions)
    solver = Solver(WATER, mesh, WATER.dt, 0)
    rest = {"height": np.full((9, mesh.vertex_count), 1.2), "velocity": 0 * mesh.vertices[None]}
    rest["velocity"] = rest["velocity"].repeat(9, axis=0)
    np.testing.assert_allclose(rollout(solver, solver.lift(rest), 1)["height"], 1.2, rtol=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_blow_up_is_not_finite_and_spares_the_rest_of_its_batch():
    solver, fields = Solver(WATER, SPHERE, WATER.dt, 1), starts(SPHERE.vertices)
    fields["velocity"][0] *= 100
    height = rollout(solver, solver.lift(fields), 8)["height"][-1]
    assert not np.isfinite(height[0]).any()
    assert np.isfinite(height[1]).all()


def test_what_cannot_be_solved_is_refused():
    with pytest.raises(NotApplicable, match="sphere of radius 1"):
        Solver(WATER, Mesh(COARSE.vertices * [1, 1, 1.1], COARSE.faces), WATER.dt, 0)
    with pytest.raises(CurvbenchError, match="smaller speed"):
        Solver(replace(WATER, speed=1e30), COARSE, WATER.dt, 0)
