"""A system's dataset goes wherever another does."""

import numpy as np
import pytest
import trimesh

import curvbench
from curvbench import CurvbenchError

SCREENED = ["dt(u) = k*w", "w = lap(u)"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return curvbench.generate(
        tmp_path_factory.mktemp("system") / "x.zarr",
        surface="sphere",
        resolution=2,
        equation=SCREENED,
        initial="u = random(-1, 1, 3)",
        params={"k": (0.4, 0.6)},
        trajectories=16,
        dt=0.05,
        steps=2,
    )


def test_each_level_of_the_simulator_is_more_accurate(data):
    runs = (
        curvbench.evaluate("simulator", data=data, model_args={"refinements": n}) for n in (0, 2)
    )
    coarse, fine = (run.metrics["field_l2"] for run in runs)
    assert fine < min(coarse / 2, 0.02)


def test_a_network_corrects_the_simulator_and_is_probed(data):
    options = {"train_steps": 5, "lr": 1e-4, "correct": True, "probes": ["cost", "resolution"]}
    run = curvbench.evaluate("gcn", data=data, **options)
    assert run.metrics["field_l2"] < 0.2
    assert {x["solver"] for x in run.probes["cost"]["front"]} == {"simulator", "calibrated"}
    assert "not_applicable" not in run.probes["resolution"]


def test_verify_measures_the_order(data):
    report = curvbench.verify(data)
    assert report.ok
    assert [check.status for check in report.checks if check.name == "order"] == ["ok"]


def test_a_prediction_solves_for_the_field_without_a_time_derivative(data, tmp_path):
    run = curvbench.evaluate("simulator", data=data, out=tmp_path)
    sphere = trimesh.creation.icosphere(3)
    one, (x, y, _) = curvbench.load(run).rollout(2, sphere, u="x*y", k=0.5), sphere.vertices.T
    exact = x * y * np.exp(-3 * one.time.values[:, None])
    assert np.abs(one.u - exact).max() < 0.005
    assert np.abs(one.w + 6 * exact).max() < 0.1


def test_a_prediction_keeps_the_conditions_and_the_given_fields(tmp_path):
    plate = {"height": "0", "domain": "0:1,0:1", "equation": "-lap(u) = q", "given": "q = 2*k"}
    plate |= {"fixed": ["x == 0: 1", "x == 1: k"], "params": {"k": (1, 3)}}
    data = curvbench.generate(tmp_path / "a.zarr", resolution=6, trajectories=12, **plate)
    finer = curvbench.generate(tmp_path / "b.zarr", resolution=9, trajectories=1, **plate)
    run = curvbench.evaluate("simulator", data=data, out=tmp_path)
    one = curvbench.load(run).rollout(mesh=finer.domains[0].mesh, k=2)
    x = one.vertices.values[:, 0]
    assert np.abs(one.u - (1 + x + 2 * x * (1 - x))).max() < 1e-4


def test_a_mesh_keeps_its_units_and_a_folder_is_a_family(tmp_path):
    (folder := tmp_path / "balls").mkdir()
    for radius in (20, 30, 40):
        trimesh.creation.icosphere(3, radius).export(folder / f"{radius}.ply")
    options = {"equation": "dt(u) = 50*lap(u)", "initial": "z", "dt": 1, "steps": 2}
    data = curvbench.generate(tmp_path / "x.zarr", mesh=folder, trajectories=3, **options)
    radii = []
    for one in map(data.trajectory, range(3)):
        radii.append(radius := float(one.vertices.max()))
        exact = one.vertices.values[:, 2] * np.exp(-100 / radius**2 * data.times[:, None])
        assert np.abs(one.u - exact).max() < 0.005 * radius
    assert sorted(radii) == pytest.approx([20, 30, 40])


def test_flags_win_over_a_config_as_people_save_it(cli, tmp_path):
    text = """
        out = "heat.zarr"
        name = "warm ball"
        surface = "torus"
        resolution = 9
        equation = "dt(u) = a*lap(u) - b*u"
        initial = "z"
        param = ["a=1", "b=1:2"]
        dt = 1
    """
    (folder := tmp_path / "study").mkdir()
    (folder / "heat.toml").write_text(text, "utf-8-sig", newline="\r\n")
    flags = "--surface sphere --resolution 2 --param b=0.5 --steps 1"
    assert "warm ball@" in cli("generate", "--config", folder / "heat.toml", *flags.split()).out
    one = curvbench.Dataset(folder / "heat.zarr").trajectory(0)
    assert np.abs(one.u[1] - one.u[0] * np.exp(-2.5)).max() < 1e-3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('equations = "u = 1"', "Did you mean 'equation'"),
        ('steps = "8"', "steps must be a whole number"),
        ("equation = [true]", "equation must be text"),
        ('surface = "sphere"\nparam = {k = [1, 2, 3]}', "must hold numbers"),
        ('name = "<b>"', "--name takes"),
        ('task = "sphere/heat"\nname = "mine"', "takes no --name"),
        ("surface = ", "not valid TOML"),
    ],
)
def test_a_bad_config_is_refused(text, cause, tmp_path):
    (tmp_path / "x.toml").write_text(text)
    with pytest.raises(CurvbenchError, match=cause):
        curvbench.generate(tmp_path / "x.zarr", config=tmp_path / "x.toml")
