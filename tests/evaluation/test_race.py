"""`simulator`, the physical errors, and the speed-up over the front."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import curvbench
from curvbench import CurvbenchError, evaluate
from curvbench.baselines.classical.simulator import Simulator
from curvbench.datasets.protocols import PROTOCOLS
from curvbench.evaluation.probes import clock, levels, summary, work_precision
from curvbench.evaluation.probes.base import FittedModel
from curvbench.evaluation.probes.clock import Racer
from curvbench.evaluation.probes.work_precision import time_at_error
from curvbench.manifolds.triangulations import icosphere
from curvbench.models.registry import find_model
from curvbench.pdes import Barkley, NavierStokes


@pytest.fixture(scope="module")
def flow():
    return curvbench.Dataset(Path(__file__).parents[1] / "fixtures/v2/core.zarr")


@pytest.fixture(scope="module")
def finely_solved(tmp_path_factory):
    path = tmp_path_factory.mktemp("flow") / "d"
    options = {"resolution": 300, "trajectories": 10, "steps": 3, "refinements": 3}
    return curvbench.generate(path, surface="blobs", pde="navier-stokes", **options)


@pytest.fixture(scope="module")
def raced(finely_solved, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    return evaluate("resnet", data=finely_solved, budget="smoke", probes="cost", out=out)


ERRORS, SECONDS = [0.4, 0.1, 0.01, 0.02], [1.0, 4.0, 40.0, 90.0]


@pytest.mark.parametrize(
    ("error", "seconds", "beyond"),
    [
        (0.2, 2.0, None),
        (0.02, 20.0, None),  # The last rung is slower and worse than the third.
        (0.4, 1.0, None),
        (0.9, 1.0, "less accurate"),
        (0.001, 40.0, "more accurate"),
    ],
)
def test_the_front_is_interpolated_in_logarithms(error, seconds, beyond):
    assert time_at_error(ERRORS, SECONDS, error) == (pytest.approx(seconds), beyond)


def test_a_model_has_a_speedup_if_it_beats_any_level_even_a_slow_one():
    assert time_at_error([0.1, 0.4, 0.01], [1.0, 3.0, 9.0], 0.3) == (1.0, None)


def test_a_rung_that_diverged_is_no_part_of_the_front():
    assert time_at_error([np.nan, 0.1], [1.0, 4.0], 0.5) == (4.0, "less accurate")
    with pytest.raises(CurvbenchError, match="no front"):
        time_at_error([np.nan], [1.0], 0.5)


@pytest.mark.slow
def test_the_probe_lists_the_levels_that_a_user_can_run(finely_solved, raced):
    report = raced.probes["cost"]
    errors = [rung["error"] for rung in report["front"] if rung["solver"] == "simulator"]
    alone = [
        evaluate("simulator", data=finely_solved, model_args={"refinements": n}) for n in range(4)
    ]
    assert errors == pytest.approx([result.metrics["field_l2"] for result in alone], rel=1e-4)
    assert errors == sorted(errors, reverse=True)
    assert errors[0] > 5 * errors[-1]
    assert report["error"] == pytest.approx(raced.metrics["field_l2"], rel=1e-4)
    assert (report["speedup"], report["speedup_interval"]) == (None, None)
    assert "less accurate than every solver" in summary("cost", report, PROTOCOLS["core"])


@pytest.mark.slow
def test_the_leaderboard_shows_the_race(raced, tmp_path):
    curvbench.write_leaderboard(raced.file.parent, out=tmp_path)
    page = (tmp_path / "index.html").read_text("utf-8")
    assert "Nothing can be concluded from" in page
    assert "less accurate than any solver" in page


def test_the_simulator_keeps_its_fine_state_only_through_its_own_rollout(flow):
    simulator = Simulator(refinements=2)
    simulator.fit(flow.problem, flow.samples("train"))
    first, second, *_ = next(flow.samples("test").sequences(8))
    expected = simulator.predict(second.inputs)
    simulator.predict(first.inputs)
    np.testing.assert_array_equal(simulator.predict(second.inputs), expected)


def test_physical_errors_are_those_of_a_known_mistake(flow):
    test = np.flatnonzero(flow.split == 2)
    truths = [1.1 * flow.trajectory(i).vorticity.values[..., None] for i in test]
    predictions = np.concatenate([truth[1:] for truth in truths])
    metrics = evaluate(data=flow, predictions=predictions, rollout=True).metrics
    assert metrics["physical/energy"] == pytest.approx(0.21, rel=1e-4)
    assert metrics["physical/enstrophy"] == pytest.approx(0.21, rel=1e-4)


def test_quantities_have_their_closed_forms_on_the_sphere():
    z = (sphere := icosphere(4)).vertices[None, :, 2]
    rotation = NavierStokes().quantities(sphere, {"vorticity": 2 * z})
    assert rotation["energy"] == pytest.approx(4 * np.pi / 3, rel=0.005)
    assert rotation["enstrophy"] == pytest.approx(8 * np.pi / 3, rel=0.005)
    assert Barkley().quantities(sphere, {"u": z})["excited_area"] == pytest.approx(np.pi, rel=0.03)


def test_the_simulator_needs_a_core_equation(small, flow):
    assert evaluate("simulator", data=small()).status == "not-applicable"
    with pytest.raises(CurvbenchError, match="refinements must be a whole number from 0"):
        evaluate("simulator", data=flow, model_args={"refinements": -1})


def test_the_core_suite_plans_the_whole_ladder(tmp_path):
    runs = curvbench.sweep(tmp_path, suite="core", models=["simulator", "resnet"], dry_run=True)
    assert len(runs) == 5 * (4 + 1)
    assert len(curvbench.sweep(tmp_path, suite="core", models="resnet", dry_run=True)) == 5


@pytest.mark.slow
def test_a_sweeps_summary_tells_the_suites_rungs_apart(cli, flow):
    options = "--models", "simulator", "--tasks", flow.path, "--probe", "rigid"
    said = cli("sweep", "--suite", "core", *options).out
    assert all(f"refinements={n}" in said for n in range(4))


@pytest.mark.slow
def test_a_sweeps_summary_gives_the_speed_up_where_there_is_one(cli, finely_solved, tmp_path):
    models = "persistence,simulator,fno"  # The last needs a grid, so it is never timed.
    options = "--tasks", finely_solved.path, "--models", models, "--out", tmp_path
    assert "speed-up" not in cli("sweep", *options).out
    lines = cli("sweep", *options, "--probe", "cost").out.splitlines()
    ends = {words[1]: words[-1] for words in map(str.split, lines) if "field_l2" in words}
    stored = curvbench.Result.load(next(tmp_path.glob("*simulator*.json"))).probes["cost"]
    assert ends == {"persistence": "none", "simulator": f"{stored['speedup']:.3g}×"}
    assert ["fno", "0", "not-applicable"] in [line.split()[-3:] for line in lines]


@pytest.mark.slow
def test_probes_on_other_meshes_keep_the_shapes(small):
    data = small("blobs", "poisson", resolution=200, trajectories=10)
    probes = ["resolution", "scale", "rigid", "curvature", "cost"]
    result = evaluate("simulator", data=data, model_args={"refinements": 0}, probes=probes)
    sides = result.probes["resolution"]
    assert sides["coarser"]["field_l2"] > result.metrics["field_l2"] > sides["finer"]["field_l2"]
    assert result.probes["rigid"]["field_l2"] == pytest.approx(result.metrics["field_l2"], rel=1e-3)
    assert result.probes["scale"]["16x"]["field_l2"] < result.metrics["field_l2"] / 8
    assert "failed" not in {report["status"] for report in result.probes.values()}


def test_a_replaced_dataset_has_its_ladder_scored_again(tmp_path, monkeypatch):
    monkeypatch.setattr(Simulator, "levels", lambda _: range(1))
    options = {"surface": "blobs", "pde": "poisson", "resolution": 60, "trajectories": 3}
    for seed in 0, 1:
        data = curvbench.generate(tmp_path / "d", seed=seed, overwrite=True, **options)
        result = evaluate("simulator", data=data, model_args={"refinements": 0}, probes="cost")
        assert result.probes["cost"]["front"][0]["error"] == pytest.approx(
            result.metrics["field_l2"]
        )


@pytest.fixture
def race(small, monkeypatch):
    """race(errors): the report of a model with these errors on five shapes, and a time of 1.

    The solver's error times its time is 0.4, from an error of 0.4 down to one of 0.004.
    """
    data = small("blobs", "poisson", resolution=50, trajectories=200)

    def terms(errors):
        return np.c_[np.repeat(errors, 8) ** 2, np.ones(40)]

    solver = [
        levels.SolverLevel(Racer("simulator", None), n, terms([0.4 / 10**n] * 5)) for n in range(3)
    ]
    times = np.array([1, 1, 10, 100])[:, None, None] * np.ones((5, 1)) * [8, 16]
    monkeypatch.setattr(work_precision, "levels_on", lambda *_: solver)
    monkeypatch.setattr(work_precision, "timed", lambda *_: (times, np.full(5, 8)))
    monkeypatch.setattr(work_precision, "generation_seconds", lambda *_: 90)
    result = evaluate("persistence", data=data)

    def report(errors):
        own = replace(result, samples={"field_l2": terms(errors)}, cost={"training_seconds": 10})
        return work_precision.run(FittedModel(find_model("persistence"), None, data, own))

    return report


def test_a_speedups_interval_is_that_of_the_error_on_the_shapes(race):
    errors = np.array([0.070, 0.076, 0.080, 0.084, 0.090])
    report = race(errors)
    low, high = stats.t.interval(0.95, 4, errors.mean(), stats.sem(errors))
    assert (report["speedup"], report["speedup_cold"]) == pytest.approx((5, 5))
    assert report["speedup_interval"] == pytest.approx((0.4 / high, 0.4 / low), rel=0.01)
    assert report["break_even_solves"] == pytest.approx(100 / (5 - 1), abs=1)


@pytest.mark.parametrize("shapes", [3, 5, 10])
def test_a_speedups_interval_covers_the_truth(shapes, record_property):
    """Only five shapes are timed. Here their times are noisy, and the errors are not."""
    generator, errors, covered = np.random.default_rng(shapes), np.array([0.04, 0.4, 0.004]), 0
    for _ in range(1000):
        times = np.c_[[1, 1, 100]] * generator.lognormal(0, 0.2, (3, min(shapes, 5)))
        _, (low, high) = work_precision._speedup_with_interval(
            errors, np.tile(errors, (shapes, 1)).T, times
        )
        covered += low < 10 < high
    record_property("coverage", covered / 1000)
    assert 930 <= covered <= 970


def test_a_level_is_not_beyond_its_own_stored_error():
    errors, seconds = np.array([0.1234564, 0.01234564]), np.array([1, 2])
    assert time_at_error(errors, seconds, 0.0123456) == (pytest.approx(2), None)


def test_a_clock_with_long_ticks_gives_way_to_the_wall_clock(monkeypatch):
    fine = time.process_time
    monkeypatch.setattr(time, "process_time", lambda: int(64 * fine()) / 64)
    assert clock._cpu_clock.__wrapped__() is time.perf_counter


def test_what_is_less_accurate_than_every_level_has_no_speedup_and_never_pays(race):
    report = race([0.5] * 5)
    assert [report[name] for name in ("speedup", "speedup_cold", "speedup_interval")] == [None] * 3
    assert "less accurate than every solver" in summary("cost", report, PROTOCOLS["core"])
    assert report["break_even_solves"] == "never"


def test_predict_refuses_flow_on_a_surface_with_a_handle(flow, tmp_path):
    run = evaluate("simulator", data=flow, model_args={"refinements": 0}, out=tmp_path)
    with pytest.raises(CurvbenchError, match="has 1 handle"):
        curvbench.predict(run, tmp_path / "torus", initial="x*y", steps=1, surface="torus")
    assert len(curvbench.predict(run, tmp_path / "own", initial="x*y", steps=1).times) == 2
