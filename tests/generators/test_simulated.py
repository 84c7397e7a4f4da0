import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
import trimesh
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, Mesh, generate
from curvbench.generators import sines
from curvbench.generators.level import RefinementLevel
from curvbench.generators.polyhedra import Polyhedron
from curvbench.generators.recipe import Recipe
from curvbench.generators.simulated import Simulated
from curvbench.generators.stored import Key
from curvbench.manifolds.operators import stiffness
from curvbench.manifolds.surfaces import SURFACES
from curvbench.manifolds.triangulations import grid_faces, icosphere
from curvbench.pdes import EQUATIONS, make_equation
from curvbench.solvers.linalg import conjugate_gradients
from curvbench.solvers.steppers.ars import Histories, Integrator
from curvbench.symbolic.waves import PlaneWaves
from tests.solvers.grids import lanes, linear_grid

pytestmark = pytest.mark.filterwarnings("ignore::curvbench.CurvbenchWarning")

KEYS = [Key(0, 0), Key(0, 1)]
SPHERE = icosphere(2)
LUMPY = Mesh(SPHERE.vertices * (1 + 0.2 * np.sin(3 * SPHERE.vertices[:, :1])), SPHERE.faces)


def simulation(mesh, **options):
    return Simulated(
        Recipe(mesh="test", trajectories=2, **options), Polyhedron("test", mesh, area=mesh.area)
    )


def save(path, vertices, faces):
    lines = [f"v {x!r} {y!r} {z!r}" for x, y, z in vertices.tolist()]
    path.write_text("\n".join(lines + [f"f {a} {b} {c}" for a, b, c in faces + 1]))
    return path


def norm(values, mesh):
    return np.sqrt((values**2 @ mesh.vertex_areas).sum())


def test_harmonics_decay_at_second_order_on_icospheres_as_plain_meshes(record_property):
    errors = []
    for subdivisions in (1, 2, 3):
        mesh = icosphere(subdivisions)
        level = RefinementLevel(
            simulation(mesh, unforced=True, dt=0.1 / 2**subdivisions, refinements=2), 2
        )
        x, y, _ = level.grid.points.T
        harmonic = x * y / (level.grid.points**2).sum(axis=1)  # of degree 2: Δu = −6u
        states = level.integrator.run(lanes(harmonic[None, :, None]), Histories(), 1)
        final = next(islice(states, level.substeps * 2**subdivisions, None))[0, :, 0]
        errors.append(norm((final - np.exp(-6 * 0.1) * harmonic)[level.kept], mesh))
    orders = -np.diff(np.log2(errors))
    record_property("orders", orders)
    assert orders.min() > 1.8


@pytest.mark.parametrize(
    ("shape", "pde", "unforced"),
    [
        *[pytest.param("closed", pde, False, marks=pytest.mark.slow) for pde in ("heat", "wave")],
        *[
            pytest.param("open", pde, False, marks=pytest.mark.slow)
            for pde in ("p-laplacian", "allen-cahn", "heterogeneous-heat")
        ],
        ("open", "heterogeneous-wave", False),
        ("open", "heat", True),
    ],
)
def test_the_estimate_is_near_the_error_against_a_finer_solve(
    shape, pde, unforced, record_property
):
    mesh = LUMPY if shape == "closed" else SURFACES["hyperbolic-paraboloid"].mesh(9)
    run = simulation(mesh, pde=pde, unforced=unforced, refinements=2)
    stored, finer = (RefinementLevel(run, level).simulate(KEYS) for level in (2, 4))
    order = run.family.equation.order
    change = np.diff(finer, axis=2)[:, :, -1] * ~run.domain.dirichlet
    actual = {
        "state": norm(stored - finer, mesh) / norm(finer, mesh),
        "change": norm(np.diff(stored - finer, order, axis=2), mesh) / norm(change, mesh),
    }
    for name, estimate in run.estimate_error().items():
        record_property(name, estimate / actual[name])
        assert 1 / 3 < estimate / actual[name] < 3


def unforced_states(pde, step):
    grid, mesh = linear_grid(SURFACES["wrinkle"].mesh(15))
    equation = make_equation(pde, area=mesh.area)
    u = np.tanh(np.random.default_rng(0).normal(size=(1, mesh.vertex_count, 1)))
    integrator = Integrator(equation, grid, np.zeros(225, bool), step)
    states = np.array(list(islice(integrator.run(lanes(u), Histories(), 1), 60)))[:, 0, :, 0]
    return mesh, equation, states


def dirichlet_energy(mesh, states):
    return ((stiffness(mesh) @ states.T) * states.T).sum(axis=0) / 2


@pytest.mark.parametrize("pde", ["heat", "p-laplacian"])
def test_unforced_diffusion_conserves_its_integral(pde):
    mesh, _, states = unforced_states(pde, 0.1)
    assert np.ptp(states @ mesh.vertex_areas) < 1e-10
    assert states[-1].std() < states[0].std() / 3


def test_unforced_waves_conserve_their_energy():
    mesh, _, states = unforced_states("wave", 0.1)
    kinetic = (np.diff(states, axis=0) / 0.1) ** 2 @ mesh.vertex_areas / 2
    energy = kinetic + dirichlet_energy(mesh, (states[1:] + states[:-1]) / 2)
    assert np.ptp(energy) < 1e-11 * energy[0] < 1e-9 * np.ptp(kinetic)


def test_allen_cahns_energy_never_rises():
    mesh, equation, states = unforced_states("allen-cahn", 0.05)
    wells = (1 - states**2) ** 2 @ mesh.vertex_areas / 4
    assert np.diff(equation.diffusivity * dirichlet_energy(mesh, states) + wells).max() < 0


def test_stored_unforced_data_keep_those_laws_on_the_coarse_mesh(small):
    heat = small("torus", "heat", unforced=True, steps=10, trajectories=3, resolution=24)
    mesh = heat.domains[0].mesh
    assert np.ptp(heat.read("u") @ mesh.vertex_areas, axis=1).max() < 2e-3 * mesh.area
    assert heat.header.inputs == ["u"]
    assert not heat.read("f").any()
    phases = small("torus", "allen-cahn", steps=10, trajectories=1, resolution=24)
    u, diffusivity = phases.read("u")[0], phases.problem.equation.diffusivity
    energy = diffusivity * dirichlet_energy(mesh, u) + (1 - u**2) ** 2 @ mesh.vertex_areas / 4
    assert np.diff(energy).max() < 0


def test_a_formula_for_the_same_reaction_gives_the_same_data(small):
    named, typed = (
        small("sphere", "allen-cahn", trajectories=1, reaction=r) for r in (None, "u-u^3")
    )
    np.testing.assert_allclose(typed.read("u"), named.read("u"), atol=1e-6)


def test_uniform_gray_scott_follows_its_ordinary_differential_equation():
    def rates(_, state):
        u, v = state
        return [-u * v * v + 0.04 * (1 - u), u * v * v - 0.1 * v]

    expected = solve_ivp(rates, (0, 10), [0.5, 0.25], rtol=1e-10, atol=1e-12).y[:, -1]
    equation, (grid, _) = make_equation("gray-scott"), linear_grid(icosphere(0))
    start = np.ones((2, 12, 1)) * np.array([0.5, 0.25])[:, None, None]
    states = Integrator(equation, grid, np.zeros(12, bool), 0.05).run(lanes(start), Histories(), 1)
    np.testing.assert_allclose(next(islice(states, 200, None))[:, 0, 0], expected, rtol=1e-4)


@pytest.mark.parametrize("pde", EQUATIONS)
def test_every_equation_on_a_mesh_verifies_and_fem_explains_it(tmp_path, pde):
    mesh = SURFACES["elliptic-paraboloid"].mesh(14)
    file = save(tmp_path / "bowl.obj", mesh.vertices, mesh.faces)
    data = generate(tmp_path / "d", mesh=file, pde=pde, trajectories=4)
    assert data.read("mass").sum() == pytest.approx(4 * np.pi)
    np.testing.assert_allclose(data.read("vertices"), data.header.scale * mesh.vertices)
    assert data.read("dirichlet").any() == ("f" in data.header.inputs)
    report = curvbench.verify(data.path)
    assert report.ok
    assert 3 * data.header.estimated_error["change"] < np.sqrt(
        report.scores["finite_elements"] / 100
    )
    assert report.scores["finite_elements"] < 10


def test_scores_do_not_depend_on_units_or_placement(tmp_path, record_property):
    def scores(name, vertices, pde, trajectories):
        file = save(tmp_path / f"{name}.obj", vertices, LUMPY.faces)
        data = generate(tmp_path / name, mesh=file, pde=pde, trajectories=trajectories)
        return curvbench.evaluate("fem", data=data).metrics

    metres = scores("m", LUMPY.vertices, "double-phase", 4)
    assert scores("mm", 1000 * LUMPY.vertices, "double-phase", 4) == pytest.approx(metres, rel=1e-4)
    moved = Rotation.from_rotvec([1, 2, 3]).apply(LUMPY.vertices) + np.array([500, -3, 40])
    here, there = scores("here", LUMPY.vertices, "heat", 200), scores("there", moved, "heat", 200)
    record_property("moved", [here, there])
    assert there == pytest.approx(here, rel=0.2)


def test_workers_do_not_change_a_simulation(tmp_path):
    options = {"surface": "sphere", "resolution": 1, "unforced": True, "trajectories": 20}
    one, two = (generate(tmp_path / str(n), **options, dtype="float64", workers=n) for n in (1, 2))
    np.testing.assert_array_equal(one.read("u"), two.read("u"))


@pytest.mark.parametrize("pde", ["wave", "heterogeneous-heat", "p-laplacian", "gray-scott"])
def test_lanes_give_a_trajectory_as_the_general_solver_does_alone(pde, monkeypatch):
    level = simulation(SURFACES["wrinkle"].mesh(5), pde=pde, refinements=2).level(2)
    keys = [Key(0, i) for i in range(10)]
    together = level.simulate(keys)
    alone = np.concatenate([level.simulate([keys[i]]) for i in (3, 9)], axis=1)
    assert together.shape[1] == 10
    np.testing.assert_allclose(together[:, [3, 9]], alone, rtol=0, atol=1e-7)


def test_a_factorisation_takes_over_where_conjugate_gradients_stall(monkeypatch):
    level = simulation(icosphere(0), pde="p-laplacian", refinements=2).level(2)
    expected = level.simulate(KEYS)
    monkeypatch.setattr(conjugate_gradients, "MAX_ITERATIONS", 0)
    assert 0 < np.abs(level.simulate(KEYS) - expected).max() < 1e-7


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
@pytest.mark.parametrize("offset", [0, 100])
def test_compiled_waves_are_numpys(dtype, tolerance, offset):
    waves, times = PlaneWaves.draw(np.random.default_rng(0), 5, 2), np.array([0, 0.7])
    points = LUMPY.vertices + offset
    found, expected = sines.history(waves, points, dtype)(times), waves.at(points)(times)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance + 1e-14 * offset)


def test_exact_truth_and_the_command_line_need_no_numba(tmp_path):
    code = "import sys, curvbench.cli.main; "
    code += "curvbench.generate('d', surface='torus', resolution=12, trajectories=1); "
    code += "sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_a_one_sided_band_in_two_parts_generates_and_oriented_models_refuse(tmp_path):
    angle, across = np.meshgrid(
        np.linspace(0, 2 * np.pi, 25), np.linspace(-0.4, 0.4, 5), indexing="ij"
    )
    ring = 1 + across * np.cos(angle / 2)
    band = np.stack([ring * np.cos(angle), ring * np.sin(angle), across * np.sin(angle / 2)], -1)
    ball = icosphere(1)
    vertices = np.vstack([band.reshape(-1, 3), ball.vertices / 2])
    file = save(tmp_path / "band.obj", vertices, np.vstack([grid_faces((25, 5)), ball.faces + 125]))
    with pytest.warns(CurvbenchWarning, match="mesh was changed"):
        data = generate(tmp_path / "d", mesh=file, trajectories=5)
    np.testing.assert_allclose(
        data.read("vertices"), data.header.scale * vertices[data.read("file_vertex")]
    )
    assert curvbench.evaluate("fem", data=data).metrics["paper_l2"] < 10
    refused = curvbench.evaluate("curv-gat", data=data, budget="smoke")
    assert refused.status == "not-applicable"
    assert "curv-gat" in refused.message
    assert "non-orientable" in refused.message


def test_a_coarse_mesh_warns_and_a_remeshed_one_is_finer(tmp_path):
    trimesh.creation.box().export(file := tmp_path / "box.stl")
    with pytest.warns(CurvbenchWarning, match="too coarse.*--remesh"):
        generate(tmp_path / "coarse", mesh=file, trajectories=1)
    fine = generate(tmp_path / "fine", mesh=file, remesh=500, trajectories=1)
    assert fine.domains[0].mesh.vertex_count == pytest.approx(500, rel=0.2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"surface": "sphere", "unforced": True, "reaction": "u^3", "dt": 5}, "blew up"),
        ({"surface": "torus", "unforced": True, "resolution": 1000}, "limit"),
        ({"surface": "bunny", "solution": "x"}, "symbolic surface"),
        ({"surface": "bunny", "resolution": 10}, "--remesh"),
        ({"surface": "torus", "remesh": 100}, "--mesh"),
    ],
)
def test_bad_simulations_are_refused(tmp_path, options, cause):
    with pytest.raises(CurvbenchError, match=cause):
        generate(tmp_path / "d", trajectories=2, **options)
    assert not list(tmp_path.iterdir())
