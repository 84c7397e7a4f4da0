"""Each problem file of the gallery, on a start or a shape for which its solution is known."""

from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import curvbench

GALLERY = Path(__file__).parents[2] / "examples" / "problems"
SPHERE = {"surface": "sphere", "resolution": 3}
AIM = 0.005

pytestmark = pytest.mark.filterwarnings("ignore:The solution")


@pytest.fixture
def solved(tmp_path):
    """The first trajectory, its vertices' three coordinates, and its times as a column."""

    def solve(name, **options):
        options = {"trajectories": 1, "dtype": "float64"} | options
        data = curvbench.generate(tmp_path / "x.zarr", config=GALLERY / f"{name}.toml", **options)
        return (first := data.trajectory(0)), *first.vertices.values.T, data.times[:, None]

    return solve


def error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact - exact.mean(-1, keepdims=True))


def growth(matrix, times):
    """(field, time, 1), from a unit amplitude of the first field."""
    return np.array([expm(np.array(matrix) * t)[:, 0] for t in times.ravel()]).T[..., None]


def test_three_species_spiral_away_from_coexistence_as_linear_theory_says(solved):
    rest, starts = 1 / 3.4, ["u = 1/3.4 + 1e-4*x*y", "v = 1/3.4", "w = 1/3.4"]
    one, x, y, _, t = solved("three-species", **SPHERE, initial=starts, params={"D": 0.01})
    rates = -rest * np.array([[1, 0.6, 1.8], [1.8, 1, 0.6], [0.6, 1.8, 1]]) - 0.06 * np.eye(3)
    for name, amplitude in zip("uvw", growth(rates, t), strict=True):
        assert error(one[name].values, rest + 1e-4 * x * y * amplitude) < AIM


def test_three_species_that_stay_put_follow_their_kinetics(solved):
    starts = ["u = 0.4 + 0.3*x", "v = 0.4 + 0.3*y", "w = 0.4 + 0.3*z"]
    options = {"surface": "sphere", "resolution": 1, "initial": starts, "params": {"D": 0}}
    one, *position, t = solved("three-species", **options)

    def rates(_, state):
        u = state.reshape(3, -1)
        return (u * (1 - u - 0.6 * np.roll(u, -1, 0) - 1.8 * np.roll(u, -2, 0))).ravel()

    start = 0.4 + 0.3 * np.ravel(position)
    exact = solve_ivp(rates, (0, t.max()), start, t_eval=t.ravel(), rtol=1e-9, atol=1e-12).y
    assert error(np.hstack([one[name] for name in "uvw"]), exact.T) < AIM


def test_chemotaxis_gathers_cells_as_linear_theory_says(solved):
    starts = ["u = 1 + 1e-4*x*y", "v = 1"]
    one, x, y, _, t = solved("chemotaxis", initial=starts, params={"chi": 0.5})
    for name, amplitude in zip("uv", growth([[-1.6, 3], [1, -1.6]], t), strict=True):
        assert error(one[name].values, 1 + 1e-4 * x * y * amplitude) < AIM


def test_phases_separate_at_the_linear_rate(solved):
    one, x, y, _, t = solved("cahn-hilliard", **SPHERE, initial="c = 1e-3*x*y", params={"eps": 0.1})
    exact = 1e-3 * x * y * np.exp(6 * 0.94 * t)
    assert error(one.c.values, exact) < AIM
    assert error(one.mu.values, -0.94 * exact) < AIM


@pytest.mark.parametrize(("diffusivity", "shear"), [(0.01, 0), (0, 0.7)])
def test_a_tracer_turns_with_the_wind(solved, diffusivity, shear):
    one, x, y, z, t = solved("advection", initial="x*z", params={"D": diffusivity, "shear": shear})
    angle = t * (1 - shear * z**2)
    exact = (x * np.cos(angle) + y * np.sin(angle)) * z * np.exp(-6 * diffusivity * t)
    assert error(one.u.values, exact) < AIM


def test_a_damped_wave_rings_down(solved):
    one, x, y, _, t = solved("damped-wave", **SPHERE, initial="x*y", params={"gamma": 0.4})
    for name, amplitude in zip(["u", "u_t"], growth([[0, 1], [-6, -0.4]], t), strict=True):
        assert error(one[name].values, x * y * amplitude) < AIM


def test_the_hot_shell_is_linear_after_kirchhoffs_transform(solved):
    one, x, y, _, _ = solved("hot-shell", **SPHERE, given="q = 8 + 50*x*y")
    assert error((one.u + one.u**3 / 3).values, 2 + 5 * x * y) < AIM


def test_a_weak_stimulus_fades_faster_along_the_fibres(solved):
    starts = ["u = 1e-5*x*cos(pi*z/10)", "w = 0"]
    options = {"given": "a = (0, 0, 1)", "initial": starts, "params": {"site": 0}, "dt": 2}
    one, x, _, z, t = solved("excitable", **options)
    rate = 0.25 / 8**2 + 0.6 * (np.pi / 10) ** 2 + 8 * 0.15 / 12.9
    assert error(one.u.values, 1e-5 * x * np.cos(np.pi * z / 10) * np.exp(-rate * t)) < AIM


def test_a_flat_fin_has_the_textbooks_profile(solved):
    options = {"height": "0", "domain": "0:1,0:1", "resolution": 12, "params": {"m": 2, "h": 3}}
    one, x, *_ = solved("fin", **options)
    shape = np.cosh(2 * (1 - x)) + 1.5 * np.sinh(2 * (1 - x))
    assert error(one["T"].values, 293 + 107 * shape / shape.max()) < 1e-4


def test_the_manufactured_sources_on_a_sphere(solved):
    one, _, y, _, t = solved("manufactured", **SPHERE)
    laplacian = -(1 - y**2) * np.cos(y + t) + 2 * y * np.sin(y + t)
    assert error(one.f_v.values, -np.sin(y + t) - laplacian - one.u.values + one.v.values) < 1e-12


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(GALLERY.glob("*.toml")), ids=lambda file: file.stem)
def test_each_file_runs_as_it_stands_and_is_verified(file, tmp_path):
    data = curvbench.generate(tmp_path / "x.zarr", config=file, trajectories=1)
    checks = {check.name: check.status for check in curvbench.verify(data).checks}
    assert [checks[name] for name in ("recipe", "truth", "order")] == ["ok"] * 3
