"""`calibrated` as a model."""

import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import zarr

import curvbench
from curvbench import CurvbenchError, evaluate
from curvbench.baselines.classical.calibrated import Calibrated
from curvbench.manifolds.mesh import Mesh


@pytest.fixture(scope="module")
def spirals(tmp_path_factory):
    """With as many edges across a front as the task has."""
    options = {"resolution": 200, "trajectories": 40, "steps": 3, "pde_args": {"diffusivity": 0.05}}
    path = tmp_path_factory.mktemp("spirals") / "d.zarr"
    return curvbench.generate(path, surface="blobs", pde="barkley", **options)


@pytest.fixture(scope="module")
def run(spirals, tmp_path_factory):
    return evaluate("calibrated", data=spirals, out=tmp_path_factory.mktemp("runs"))


def test_the_fit_beats_the_plain_splitting_and_the_simulator_on_the_same_nodes(spirals, run):
    plain, fitted = (entry["field_l2"] for entry in run.search)
    rival = evaluate("simulator", data=spirals, model_args={"refinements": 1})
    assert fitted < plain / 3
    assert run.metrics["field_l2"] < rival.metrics["field_l2"] / 1.5
    assert 0 < run.cost["parameters"] <= 32


def test_a_larger_shape_takes_the_steps_that_the_constants_were_fitted_for(spirals):
    settings = {"curved": True, "order": 1, "steps": 3, "substeps": 1}
    solver, own = Calibrated(is_fitted=False, settings=settings), spirals.domains[0]
    solver.fit(spirals.problem, spirals.samples("train"))
    larger = replace(own, mesh=Mesh(3 * own.mesh.vertices, own.mesh.faces), mass=9 * own.mass)
    assert 1 < solver.prepared(larger).substeps <= solver.prepared(own).substeps


@pytest.mark.slow
def test_it_loads_without_fitting_and_solves_on_a_finer_mesh(spirals, run, monkeypatch):
    monkeypatch.setattr(Calibrated, "fit", None)
    surrogate, errors = curvbench.load(run), []
    for resolution in 200, 1500:
        options = {"surface": "blobs", "pde": "barkley", "pde_args": {"diffusivity": 0.05}}
        path = run.file.parent / f"{resolution}.zarr"
        data = curvbench.generate(path, resolution=resolution, trajectories=3, steps=2, **options)
        truth = data.trajectory(0)
        found = surrogate.rollout(2, truth, u=truth.u.values[0], v=truth.v.values[0])
        errors.append(float(np.sqrt(((found.u - truth.u) ** 2).mean()) / truth.u.std()))
    assert max(errors) < 0.25


def test_the_constants_come_from_the_training_split_alone(spirals, run, tmp_path):
    copy = shutil.copytree(spirals.path, tmp_path / "d.zarr")
    first = int(spirals.domains.vertex_counts[spirals.shape_index][spirals.split == 0].sum())
    array = zarr.open_array(copy / "v", mode="r+")
    values = array[...]
    np.moveaxis(values, int(np.argmax(values.shape)), 0)[first:] *= 0.9
    array[...] = values
    assert (curvbench.Dataset(copy).trajectory(39).v != spirals.trajectory(39).v).any()
    fits = [Calibrated(refinements=0, settings=run.chosen["settings"]) for _ in range(2)]
    for fit, data in zip(fits, (spirals, curvbench.Dataset(copy)), strict=True):
        fit.fit(data.problem, data.samples("train"))
    assert fits[0].constants == fits[1].constants


@pytest.mark.slow
def test_the_probe_races_the_levels_of_both_solvers(run, tmp_path):
    report = evaluate(from_run=run, probes="cost", out=tmp_path).probes["cost"]
    errors = {(x["solver"], x["refinements"]): x["error"] for x in report["front"]}
    assert list(errors) == [*product(["simulator"], range(4)), *product(["calibrated"], range(3))]
    assert errors["calibrated", 1] == pytest.approx(run.metrics["field_l2"], rel=1e-4)
    assert errors["calibrated", 0] > errors["calibrated", 1]
    assert report["break_even_solves"] == "never"
    (table,) = curvbench.write_leaderboard(tmp_path, tmp_path / "page")
    assert table.rows[0].is_reference
    assert len(table.clock.levels) == 7


@pytest.mark.parametrize(
    ("equation", "is_split"),
    [
        (["dt(u) = D*lap(u) + 4*(u - u^3 - v)", "dt(v) = u - v/2"], True),
        pytest.param(
            ["dt(u) = D*lap(u) - v", "v = u^3 - 2*u + sin(t)*z"], False, marks=pytest.mark.slow
        ),
    ],
)
def test_a_users_system_is_fitted_saved_and_solved_on_another_mesh(equation, is_split, tmp_path):
    options = {"surface": "sphere", "equation": equation, "params": {"D": (0.05, 0.1)}}
    options |= {"dt": 0.5, "steps": 2}
    data = curvbench.generate(tmp_path / "d.zarr", resolution=2, trajectories=20, **options)
    run = evaluate("calibrated", data=data, model_args={"refinements": 0}, out=tmp_path)
    plain, fitted = (entry["field_l2"] for entry in run.search)
    assert fitted < (0.7 if is_split else 1) * plain
    assert ("substeps" in run.chosen["settings"]) == is_split
    finer = curvbench.generate(tmp_path / "finer.zarr", resolution=3, trajectories=3, **options)
    truth = finer.trajectory(0)
    start = {"u": truth.u.values[0], "v": truth.v.values[0], "D": float(truth.D.values.flat[0])}
    found = curvbench.load(run).rollout(2, truth, **start)
    assert np.sqrt(((found.u - truth.u) ** 2).mean()) < 0.1 * truth.u.std()


def test_steady_problems_and_other_levels_are_refused(small, spirals):
    poisson = small("blobs", "poisson", trajectories=8, resolution=60)
    assert "needs a time-dependent system" in evaluate("calibrated", data=poisson).message
    beyond = evaluate("calibrated", data=spirals, model_args={"refinements": 3})
    assert "its levels end at 2" in beyond.message
    with pytest.raises(CurvbenchError, match="refinements must be a whole number"):
        evaluate("calibrated", data=spirals, model_args={"refinements": -1})


@pytest.mark.slow
def test_on_a_flow_it_beats_the_simulator_on_the_same_nodes_and_loads(tmp_path):
    options = {"resolution": 300, "trajectories": 24, "steps": 3, "refinements": 2}
    options |= {"surface": "blobs", "pde": "navier-stokes", "pde_args": {"viscosity": 0.015}}
    data = curvbench.generate(tmp_path / "d.zarr", **options)
    run = evaluate("calibrated", data=data, out=tmp_path)
    rival = evaluate("simulator", data=data, model_args={"refinements": 0})
    plain, fitted = (entry["field_l2"] for entry in run.search)
    assert fitted < 0.9 * plain
    assert run.metrics["field_l2"] < rival.metrics["field_l2"] / 3
    truth = (last := data.trajectory(23)).vorticity
    found = curvbench.load(run).rollout(3, last, vorticity=truth.values[0]).vorticity
    assert np.sqrt(((found - truth) ** 2).mean()) < 2 * fitted * truth.std()
