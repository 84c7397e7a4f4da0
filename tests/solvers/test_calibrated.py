"""The parts of `calibrated`: diffusion, the splitting, and the fit."""

import numpy as np
import pytest
from scipy import sparse
from scipy.integrate import solve_ivp

from curvbench.manifolds.families.blobs import Blob
from curvbench.manifolds.triangulations import icosphere
from curvbench.pdes import Barkley
from curvbench.solvers.calibrated import diffusion
from curvbench.solvers.calibrated.barkley import SplitBarkley
from curvbench.solvers.calibrated.diffusion import Diffusion, multiply
from curvbench.solvers.calibrated.fitting import fitted
from curvbench.solvers.linalg.simd import times, to_lanes

PLAIN = dict.fromkeys(SplitBarkley.constants, 0.0)
SPHERE = icosphere(3)


def on(mesh, parts):
    return Diffusion(mesh, parts, mesh.face_areas.mean())


def matrix(step):
    rows, columns, values = step
    return sparse.coo_array((values, (rows, columns))).toarray()


@pytest.fixture(scope="module")
def blob():
    return Blob.draw(rng := np.random.default_rng(0)).mesh(rng, 80)


@pytest.mark.parametrize("parts", [1, 2, 3, 4])
def test_a_harmonic_decays_at_its_exact_rate(parts):
    fine = on(SPHERE, parts)
    assert len(fine.sizes) == 2 + parts**2 * len(SPHERE.faces) // 2
    x, y, _ = SPHERE.vertices.T
    u = times(fine.lift, to_lanes((x * y)[None], "f4")[0])
    steps, spare = round(0.1 / fine.longest_step * 1.5), np.empty_like(u)
    step = fine.step(0.1 / steps, PLAIN)
    for _ in range(steps):
        multiply(step, u, spare)
        u, spare = spare, u
    np.testing.assert_allclose(u[fine.of_vertices, 0], np.exp(-0.6) * x * y, atol=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_a_step_of_any_length_is_stable_and_keeps_a_constant(blob, seed):
    rng, fine = np.random.default_rng(seed), on(blob, 2)
    constants = dict(zip(diffusion.CONSTANTS, rng.uniform(0, 0.2, 4), strict=True))
    step = fine.step(10.0**seed * fine.longest_step, constants)
    assert np.abs(np.linalg.eigvals(matrix(step))).max() < 1 + 1e-5
    np.testing.assert_allclose(matrix(step).sum(axis=1), 1, atol=1e-5)
    x = rng.normal(size=(len(fine.sizes), 8)).astype("f4")
    multiply(step, x, product := np.empty_like(x))
    np.testing.assert_allclose(product, matrix(step) @ x, atol=1e-5)


def test_with_plain_constants_a_uniform_state_converges_to_the_reactions_flow():
    p, starts = Barkley(), np.array([[0.5, 0.1], [0.2, 0.3], [0.9, 0.6]])

    def rates(_, y):
        return y[0] * (1 - y[0]) * (y[0] - (y[1] + p.b) / p.a) / p.epsilon, y[0] - y[1]

    exact = np.array(
        [solve_ivp(rates, (0, 0.2), y, rtol=1e-10, atol=1e-12).y[:, -1] for y in starts]
    )
    fields, errors = dict(zip("uv", starts.T[..., None] * np.ones(12), strict=True)), []
    for steps in 16, 32, 64:
        solver = SplitBarkley(p, on(icosphere(0), 2), 0.1, (steps, 1), PLAIN)
        found = solver.sample(solver.advance(solver.advance(solver.lift(fields))))
        errors.append(np.abs(np.c_[found["u"][:, 0], found["v"][:, 0]] - exact).max())
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(1, abs=0.2)
    assert errors[-1] < 2e-3


def test_the_recovery_diffuses_if_the_equation_says_so():
    z, physics = SPHERE.vertices[:, 2], Barkley(recovery_diffusivity=0.5)
    solver = SplitBarkley(physics, on(SPHERE, 1), 0.5, (20, 5), PLAIN)
    found = solver.sample(solver.advance(solver.lift({"u": 0 * z[None], "v": 0.5 + z[None] / 4})))
    np.testing.assert_allclose(
        found["v"][0], np.exp(-0.5) * (0.5 + np.exp(-0.5) * z / 4), atol=2e-3
    )


def test_the_fit_follows_a_narrow_curved_valley_in_single_precision():
    """The front's speed is eˣ + y, and only its width tells the two apart."""
    places = np.linspace(0, 3, 400)

    def front(x, y):
        return np.tanh((places - np.exp(x) - y) / (0.3 * np.exp(y / 2))).astype("f4")

    def errors(constants):
        return (front(*constants) - front(0.6, -0.5))[None].astype(float) / 20

    assert fitted(2, [errors] * 12) == pytest.approx([0.6, -0.5], abs=0.01)


def test_the_fit_minimises_the_mean_norm_which_an_outlier_does_not_move():
    targets = np.array([[0.30], [0.31], [0.32], [0.33], [4.0]])
    assert fitted(1, [lambda x: x - targets] * 20) == pytest.approx([0.32], abs=0.005)
