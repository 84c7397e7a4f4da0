"""The flat problems' solvers and random laws, against closed forms and published figures."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.sparse.linalg import spsolve

from curvbench.generators.flat import darcy, elasticity
from curvbench.generators.flat.navier_stokes import Flow, initial_vorticity

TAU = 2 * np.pi


def square(axis):
    return np.meshgrid(axis, axis, indexing="ij")


def test_darcy_converges_at_second_order():
    errors = []
    for cells in (16, 32, 64):
        x, y = square(np.linspace(0, 1, cells + 1))
        a, u = np.exp(x + 2 * y), np.sin(np.pi * x) * np.sin(TAU * y)
        u_x = np.pi * np.cos(np.pi * x) * np.sin(TAU * y)
        u_y = TAU * np.sin(np.pi * x) * np.cos(TAU * y)
        source = a * (5 * np.pi**2 * u - u_x - 2 * u_y)
        errors.append(np.abs(darcy.solve(a, source) - u).max())
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(2, abs=0.03)


def test_darcy_agrees_with_a_direct_solve_across_jumps():
    a = darcy.coefficient(np.random.default_rng(0).standard_normal((50, 50)), 50)
    direct = spsolve(darcy.five_point(a).tocsc(), np.ones(48**2))
    assert darcy.solve(a)[1:-1, 1:-1].ravel() == pytest.approx(direct, abs=1e-6 * direct.max())


def test_darcy_has_the_published_statistics():
    """PhysicsNeMo's figures for the 241² files. A low value of 4, not 3, misses by far."""
    rng, size, count = np.random.default_rng(0), 61, 150
    a = np.array([darcy.coefficient(rng.standard_normal((size, size)), size) for _ in range(count)])
    u = np.array([darcy.pressure(sample, darcy.centres(241)) for sample in a])
    for values, mean, deviation in [(a, 7.48, 4.50), (u, 5.75e-3, 3.88e-3)]:
        for power, published in [(1, mean), (2, mean**2 + deviation**2)]:
            moments = (values**power).mean(axis=(1, 2))
            assert abs(moments.mean() - published) < 3 * moments.std() / np.sqrt(count)


def test_darcy_stores_the_solution_of_the_coefficient_it_stores():
    fields = darcy.Darcy().sample(np.random.default_rng(0))
    a, u = (fields[name].reshape(85, 85) for name in "au")
    assert np.linalg.norm(darcy.solve(a) - u) < 0.03 * np.linalg.norm(u)


def test_a_shell_of_vortices_decays_exactly():
    """Modes of one |k| do not advect each other, though no term of v·∇ω vanishes."""
    flow, axis = Flow(24, viscosity=1e-3, forcing=0), np.arange(24) / 24
    x, y = square(axis)
    start = np.cos(TAU * (x + 2 * y)) + 2 * np.sin(TAU * (2 * x - y))
    end = flow.values(flow.advance(flow.modes(start)), axis)
    assert end == pytest.approx(start * np.exp(-5 * TAU**2 * 1e-3), abs=1e-12)


def test_advection_has_its_sign_and_size():
    flow, axis = Flow(24, viscosity=1e-3), np.arange(24) / 24
    x, y = square(axis)
    first, second = TAU * x, TAU * (x + 2 * y)
    # ψ = cos(first) / τ² + cos(second) / 5τ², and the velocity is (∂ψ/∂y, −∂ψ/∂x).
    u, v = -2 * np.sin(second) / (5 * TAU), (np.sin(first) + np.sin(second) / 5) / TAU
    w_x, w_y = -TAU * (np.sin(first) + np.sin(second)), -2 * TAU * np.sin(second)
    forcing = 0.1 * (np.sin(TAU * (x + y)) + np.cos(TAU * (x + y)))
    rate = flow.values(flow.rate(flow.modes(np.cos(first) + np.cos(second))), axis)
    assert rate == pytest.approx(forcing - u * w_x - v * w_y, abs=1e-12)


def test_a_step_agrees_with_an_adaptive_integrator():
    flow = Flow(32, viscosity=1e-3)
    start = flow.modes(5 * initial_vorticity(np.random.default_rng(0)))

    def rate(_, w):
        w = w.reshape(start.shape)
        return (flow.rate(w) + flow.diffusion * w).ravel()

    end = solve_ivp(rate, (0, 1), start.ravel(), rtol=1e-8, atol=1e-10).y[:, -1]
    assert np.linalg.norm(flow.advance(start).ravel() - end) < 3e-4 * np.linalg.norm(end)


def test_the_initial_vorticity_has_the_published_spectrum():
    rng, flow = np.random.default_rng(0), Flow(32, viscosity=1e-3)
    power = np.mean([abs(flow.modes(initial_vorticity(rng))) ** 2 for _ in range(30)], axis=0)
    for i, j in [np.ogrid[-3:4, 1:4], np.ogrid[4:11, 4:11]]:
        covariance = 2 * 7**3 * (TAU**2 * (i**2 + j**2) + 49) ** -2.5
        assert (power[i, j] / covariance).mean() == pytest.approx(1, abs=0.12)


def test_the_void_law():
    """With B₂ = 13√π ln 3 alone, exp g = 3^(sin 2φ); with A₅ = 34√π ln 4, it is 4^(cos 5φ)."""
    coefficients = np.zeros((2, 10))
    coefficients[[0, 1], [3, 8]] = np.sqrt(np.pi) * np.array([13 * np.log(3), 34 * np.log(4)])
    radii = elasticity.void_radius(coefficients, np.pi * np.array([0, 1 / 4, 3 / 4, 1]))
    assert radii[0] == pytest.approx([0.3, 0.25, 0.35, 0.3], abs=1e-14)
    assert radii[1, [0, 3]] == pytest.approx([0.24, 0.36], abs=1e-14)


def test_a_small_circular_hole_has_kirschs_stress():
    """Without contraction a clamp disturbs nothing, and Kirsch's stress holds for any material."""
    rays = 96
    sigma = elasticity.stress(elasticity.plate(np.full(rays, 0.01), 65), poisson=0)
    hoop = 1 + 2 * np.cos(2 * elasticity.ray_angles(rays))
    assert elasticity.von_mises(sigma[:, 0]) / 100 == pytest.approx(np.abs(hoop), abs=0.04)


def test_the_plate_is_clamped_below_in_plane_stress_and_pulled_above():
    nodes = elasticity.plate(np.full(96, 0.2), 25)
    (x, y), (xx, yy, _) = nodes[:, -1].T, elasticity.stress(nodes)[:, -1].T
    bottom, top = (np.isclose(y, level) & (np.abs(x - 0.5) < 0.4) for level in (0, 1))
    assert xx[bottom] == pytest.approx(0.5 * yy[bottom])  # as εxx = 0
    assert yy[top] == pytest.approx(100, rel=0.03)


def test_von_mises_of_shear_and_of_even_tension():
    sigma = np.array([[0, 0, 1], [1, -1, 0], [2, 2, 0]])
    assert elasticity.von_mises(sigma) == pytest.approx([np.sqrt(3), np.sqrt(3), 2])
