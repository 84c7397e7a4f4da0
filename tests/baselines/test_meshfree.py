from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

import curvbench
from curvbench.baselines.classical.meshfree import THETAS, TOLERANCES, Meshfree
from curvbench.core.errors import CurvbenchError
from curvbench.evaluation.saved import SavedRun
from curvbench.generators.build import make_generator
from curvbench.generators.recipe import Recipe
from curvbench.generators.stored import Key
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.stencils import fit_stencils
from curvbench.manifolds.triangulations import icosphere
from curvbench.pdes import EQUATIONS, Equation, make_equation
from curvbench.scoring.rollout import error_curve
from curvbench.scoring.scores import score
from curvbench.solvers.spaces.collocation import Collocation
from curvbench.solvers.spaces.differences import Differences
from curvbench.solvers.spaces.linear import FiniteElements
from curvbench.solvers.steppers import chebyshev
from curvbench.solvers.steppers.chebyshev import ChebyshevScheme
from curvbench.solvers.steppers.screening import screened
from tests.cases import slow_except

SPHERE = icosphere(3)
Z = SPHERE.vertices[None, :, 2:]  # decays at the rate 2
ROUGH = Mesh(np.random.default_rng(0).normal(SPHERE.vertices, 0.025), SPHERE.faces)


@cache
def on(mesh, high_order=True):
    return Differences(mesh, mesh.on_boundary, fit_stencils(mesh) if high_order else [])


def advanced(differences, equation, u, dt, steps, theta=0.0, last=0.0):
    scheme, change = ChebyshevScheme(Collocation(differences, equation), dt, theta), last + 0 * u
    for _ in range(steps):
        change = (equation.order - 1) * change + scheme.difference(u, 0.0, None, 0 * u, change)
        u = u + change
    return u


@pytest.mark.parametrize(
    "settings",
    [{"pde": pde} for pde in list(EQUATIONS)[:6]]
    + [{"conductivity": "1 + a*u^2*slope", "reaction": "a*sin(u)"}],
    ids=str,
)
def test_the_operator_is_the_manufactured_one(settings):
    generator = make_generator(Recipe(surface="sphere", resolution=3, **settings))
    made = {name: x[0, 0, :, None] for name, x in generator.trajectories([Key(0, 0)]).items()}
    found = Collocation(on(SPHERE), generator.family.equation).operator(
        made["u"][None], made.get("a")
    )
    expected = made["rate"] - made["f"]
    assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected)


@dataclass(frozen=True)
class CrossDiffusion(Equation):
    name = "cross-diffusion"
    text = "dt(u) = div((2 + v)*grad(u)) + v", "dt(v) = div((2 + u)*grad(v)) - u"


def test_each_field_may_set_the_conductivity_of_the_other():
    x, _, z = SPHERE.vertices.T[..., None]
    found = Collocation(on(SPHERE), CrossDiffusion()).operator(np.stack([x, z]), None)
    # On the unit sphere Δx = −2x, and ∇x·∇z = −xz.
    expected = [-2 * x * (2 + z) - x * z + z, -2 * z * (2 + x) - x * z - x]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_with_no_stencil_trusted_the_operator_is_that_of_lumped_elements():
    equation, u = make_equation("p-laplacian"), np.sin(3 * Z)
    expected = FiniteElements(SPHERE, equation).implicit(u, None) / SPHERE.vertex_areas[:, None]
    np.testing.assert_allclose(Collocation(on(SPHERE, False), equation).operator(u, None), expected)


@pytest.mark.parametrize("stages", [1, 2, 7, 60])
def test_the_recurrence_gives_chebyshevs_polynomial(stages):
    index = np.array([stages - 1])
    z = np.linspace(-chebyshev.BETA[index], -1e-3, 200)
    polynomial = np.polynomial.Chebyshev.basis(stages)
    w0, w1 = chebyshev.W0[index], chebyshev.W1[index]
    growth = 1 + z * chebyshev._phi(lambda x: z * x, np.ones_like(z), index)
    np.testing.assert_allclose(growth, polynomial(w0 + w1 * z) / polynomial(w0), atol=1e-4)
    assert np.abs(growth).max() < 1
    assert chebyshev.ALPHA[index] == pytest.approx(
        w1**2 * polynomial.deriv(2)(w0) / polynomial(w0) / 2, abs=1e-9
    )


@pytest.mark.parametrize(("theta", "order"), [(0.0, 1), (0.5, 2)])
def test_the_order_in_time_with_a_reaction(theta, order):
    equation = make_equation("heat", reaction="-u")
    coarse, fine = (
        np.abs(
            advanced(on(SPHERE), equation, Z, 0.4 / steps, steps, theta) - np.exp(-1.2) * Z
        ).max()
        for steps in (4, 8)
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.25)


def test_a_wave_keeps_its_frequency_and_its_amplitude():
    period, steps = 2 * np.pi / np.sqrt(2), 40
    last = Z * (1 - np.cos(2 * np.pi / steps))
    after = advanced(on(SPHERE), make_equation("wave"), Z, period / steps, 3 * steps, last=last)
    np.testing.assert_allclose(after, Z, atol=5e-3)


@pytest.mark.parametrize("theta", slow_except([0.0, 3.0], [0.0, 0.5, 3.0]))
@pytest.mark.parametrize("pde", ["heat", "p-laplacian", "wave"])
def test_noise_does_not_grow_in_steps_far_past_the_explicit_limit(pde, theta):
    u = Z + 0.05 * np.random.default_rng(0).normal(size=Z.shape)
    assert np.ptp(advanced(on(SPHERE), make_equation(pde), u, 0.3, 30, theta)) < 1.1 * np.ptp(u)


def test_screening_steadies_a_rough_mesh():
    u, heat = np.random.default_rng(0).normal(size=Z.shape), make_equation("heat")
    stable = screened(on(ROUGH), 1, 0.3, 0.0)
    assert not np.abs(advanced(on(ROUGH), heat, u, 0.3, 100)).max() < 1000
    assert np.abs(advanced(stable, heat, u, 0.3, 100)).max() < 1
    assert stable.high.mean() > 0.5


def test_hyperviscosity_steadies_waves_on_a_rough_mesh(monkeypatch):
    u, wave = np.random.default_rng(0).normal(size=Z.shape), make_equation("wave")
    assert np.abs(advanced(on(ROUGH), wave, u, 0.2, 200)).max() < 3 * u.max()
    monkeypatch.setattr(chebyshev, "VISCOSITY", 0)
    assert np.abs(advanced(on(ROUGH), wave, u, 0.2, 200)).max() > 10 * u.max()


def test_a_jump_in_the_conductivity_does_not_unsettle_the_step():
    a = np.where(np.random.default_rng(0).random(Z[0].shape) < 0.3, 1.0, 0.0001)
    scheme = ChebyshevScheme(
        Collocation(on(SPHERE, False), make_equation(conductivity="a", pde="heat")), 0.2, 0
    )
    u = Z
    for _ in range(30):
        u = u + scheme.difference(u, 0.0, a, 0 * u, 0 * u)
    assert np.abs(u).max() <= 1


def test_a_sliver_changes_neither_the_answer_nor_the_cost(monkeypatch):
    vertices, (first, second, _) = SPHERE.vertices.copy(), SPHERE.faces[0]
    vertices[first] += (1 - 1e-9) * (vertices[second] - vertices[first])
    mesh, phi, stages = Mesh(vertices, SPHERE.faces), chebyshev._phi, []
    monkeypatch.setattr(chebyshev, "_phi", lambda *given: stages.append(given[2]) or phi(*given))
    scheme = ChebyshevScheme(Collocation(on(mesh, False), make_equation("heat")), 0.01, 0.0)
    z = vertices[None, :, 2:]
    np.testing.assert_allclose(scheme.difference(z, 0.0, None, 0 * z, 0 * z), -0.02 * z, atol=3e-3)
    assert stages[0] < 100


def test_a_sample_steps_alike_in_any_batch():
    u, equation = np.sin(3 * Z) * [0.01, 1, 30], make_equation("p-laplacian")
    alone = [advanced(on(SPHERE), equation, u[..., [i]], 0.01, 1) for i in range(3)]
    np.testing.assert_allclose(
        advanced(on(SPHERE), equation, u, 0.01, 1), np.concatenate(alone, -1)
    )


@pytest.mark.parametrize("pde", slow_except(["heterogeneous-wave", "gray-scott"], EQUATIONS))
def test_its_default_step_beats_the_best_of_finite_elements_on_every_equation(small, pde):
    data, default = small("sphere", pde, resolution=2, trajectories=10), vars(Meshfree())
    meshfree = curvbench.validation_score("meshfree", data=data, model_args=default)
    assert meshfree < curvbench.validation_score("fem", data=data)


@pytest.mark.parametrize("pde", slow_except(["heat"], ["heat", "wave"]))
def test_validation_tries_every_candidate_and_keeps_the_best(small, pde):
    run = curvbench.evaluate("meshfree", data=small("sphere", pde, resolution=2, trajectories=10))
    best = min(run.search, key=lambda trial: trial["paper_l2"])
    assert len(run.search) == len(TOLERANCES) * len(THETAS)
    assert run.chosen.items() < best.items()
    assert best["tolerance"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("pde", ["heat", "p-laplacian"])
def test_the_step_that_validation_chose_rolls_out_on_the_wrinkle(small, pde, tmp_path):
    data = small("wrinkle", pde, resolution=35, steps=20, trajectories=5)
    ends = {}
    for name, settings in [("fem", {"mass": "averaged", "theta": 1.0}), ("meshfree", {})]:
        run = curvbench.evaluate(name, data=data, model_args=settings, out=tmp_path / name)
        predict = SavedRun.open(tmp_path / name).predictor(data).predict
        assert score(predict, data.samples("test")).as_dict() == pytest.approx(run.metrics)
        ends[name] = error_curve(predict, data.samples("test")).errors[19]
    assert ends["meshfree"] < 0.75 * ends["fem"]


@pytest.mark.parametrize("argument", [{"theta": -1}, {"tolerance": "high"}])
def test_a_bad_setting_is_named(small, argument):
    with pytest.raises(CurvbenchError, match=f"meshfree's {next(iter(argument))} must be"):
        curvbench.evaluate("meshfree", data=small(), model_args=argument)
