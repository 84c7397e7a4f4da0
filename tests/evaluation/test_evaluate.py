import json
import os
import shutil
from importlib import metadata
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
import zarr
from torch import nn

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, Result, evaluate
from curvbench.evaluation.saved import SavedRun
from curvbench.models.registry import find_model, registered_models
from curvbench.scoring.scores import score
from curvbench.training import memory
from tests.cases import slow_except

QUICK = {"epochs": 3, "model_args": {"width": 8, "layers": 1}}


class Pointwise(nn.Module):
    def __init__(self, in_channels, out_channels, fault=None, spare=0):
        super().__init__()
        self.linear, self.fault = nn.Linear(in_channels, out_channels), fault
        self.spare = nn.Parameter(torch.zeros(spare))

    def forward(self, x, geometry):
        y = self.linear(x)
        return self.fault(y) if self.fault else y


class Dense(Pointwise):
    def forward(self, x, geometry):
        return (x @ x.mT).softmax(-1) @ self.linear(x)


def test_the_same_seed_gives_the_same_scores(small):
    first, again, other = (evaluate("gat", data=small(), epochs=2, seed=s) for s in (1, 1, 2))
    assert first.metrics == again.metrics != other.metrics


def test_the_best_epoch_on_validation_is_scored_and_saved(small, tmp_path):
    class Decays(Pointwise):
        """Gets worse from the third epoch on, whatever it learns."""

        def __init__(self, in_channels, out_channels):
            super().__init__(in_channels, out_channels)
            self.register_buffer("steps", torch.zeros(()))

        def forward(self, x, geometry):
            self.steps += self.training
            return self.linear(x) + 3 * (self.steps > 6)

    data = small()
    result = evaluate(Decays, data=data, epochs=4, out=tmp_path)
    assert result.chosen["epoch"] == 2
    predictor = SavedRun.open(tmp_path / f"{result.stem}.json", Decays).predictor(data)
    best = score(predictor.predict, data.samples("validation"))["paper_l2"]
    assert best == pytest.approx(min(result.history["validation"]))
    assert score(predictor.predict, data.samples("test")).as_dict() == pytest.approx(result.metrics)
    assert Result.load(tmp_path / f"{result.stem}.json") == result
    with pytest.raises(CurvbenchError, match="Name it again"):
        SavedRun.open(tmp_path / f"{result.stem}.json")


@pytest.mark.parametrize(("model", "options"), [("linear", {}), ("resnet", QUICK | {"tune": True})])
def test_fitting_is_blind_to_the_test_split_and_the_next_source(small, own_copy, model, options):
    u, f = (zarr.open_array(own_copy / name, mode="r+") for name in "uf")
    u[24:] = 7 * u[24:]
    f[:, 1] = 123
    plain, changed = (evaluate(model, data=data, **options) for data in (small(), own_copy))
    assert plain.search == changed.search
    assert plain.chosen.items() <= min(plain.search, key=lambda c: c["paper_l2"]).items()
    assert len(plain.search) >= 3
    assert plain.metrics != changed.metrics


def test_a_network_without_parameters_is_not_tuned(small):
    class First(nn.Identity):
        def forward(self, x):
            return x[..., :1]

    assert len(evaluate(First, data=small(), tune=True).search) == 1


def test_a_trained_linear_layer_reaches_the_weighted_least_squares_fit(small):
    data = small()
    batch = next(data.samples("train").batches(99))
    domain, channels = batch.inputs.domain, batch.inputs.channels()
    roots = np.sqrt(domain.mass * ~domain.dirichlet)[:, None]
    features = (roots * np.dstack([channels, np.ones_like(batch.truth)])).reshape(-1, 4)
    change = (roots * (batch.truth - batch.inputs.current)).ravel()
    residual = change - features @ np.linalg.lstsq(features, change)[0]
    result = evaluate(Pointwise, data=data, epochs=100, lr=0.05, batch_size=22)
    assert result.history["loss"][-1] == pytest.approx(
        residual @ residual / (change @ change), rel=1e-4
    )


@pytest.mark.parametrize(
    "pde", slow_except(["heat"], ["heat", "heterogeneous-wave", "p-laplacian", "double-phase"])
)
def test_fem_is_strong_and_choosing_its_scheme_helps(small, pde):
    data = small("wrinkle", pde, resolution=25)
    chosen = evaluate("fem", data=data).metrics["paper_l2"]
    explicit = evaluate("fem", data=data, model_args={"mass": "lumped", "theta": 0})
    assert chosen < min(3, explicit.metrics["paper_l2"] / 2)


def test_linear_solves_a_linear_task_and_sees_two_rings():
    result = evaluate("linear", task="sphere/heat")
    assert result.metrics["paper_l2"] < 0.02
    # The icosphere's two-rings: 12 of 16 vertices, 60 of 18 and 90 of 19; u, f and a constant.
    assert result.cost["parameters"] == 2 * (12 * 16 + 60 * 18 + 90 * 19) + 162


def test_departures_from_a_budget_rank_apart(small):
    def division(**options):
        return evaluate(Pointwise, data=small(), **options).division

    assert division(epochs=30, lr=0.1) == "cpu"
    assert division(epochs=2, batch_size=3) == "cpu, epochs 2, batch size 3"
    with pytest.warns(CurvbenchWarning, match="ceiling"):
        assert division(model_args={"spare": 10**5}) == "cpu, over 100,000 parameters"
    paper = evaluate("gat", data=small(), budget="paper", epochs=1).settings
    assert (paper["batch_size"], paper["model_args"]) == (20, find_model("gat").cls.paper_size)


def test_divergence_is_recorded_without_scores(small, tmp_path):
    result = evaluate("resnet", data=small(), lr=1e9, out=tmp_path, **QUICK)
    (file,) = tmp_path.iterdir()
    stored = json.loads(file.read_text(), parse_constant=pytest.fail)
    assert result.status == stored["status"] == "diverged"
    assert set(stored["metrics"].values()) == {None}


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("gatt", {}, "Did you mean 'gat'"),
        ("gat", {"model_args": {"widht": 3}}, "Did you mean 'width'"),
        ("gat", {"budget": "gpu"}, "Did you mean 'cpu'"),
        ("gat", {"model_args": {"layers": -1}}, "whole number from 1"),
        ("la2former", {"model_args": {"geodesic": "no"}}, "true or false"),
        ("gat", {"epochs": 0}, "--epochs"),
        ("gat", {"lr": 0.1, "tune": True}, "leave out --lr"),
        ("gat", {"task": "sphere/heat"}, "one of --task and --data"),
        ("fem", {"model_args": {"mass": "lump"}}, "Did you mean 'lumped'"),
        ("missing.py:Net", {}, "no file"),
        ("model.py", {}, "Name the class"),
        ("no_such_package:Net", {}, "No module named"),
        ("fractions:Fraction", {}, "neither"),
        ("torch.nn:GELU", {}, "in_channels"),
        (Pointwise, {"model_args": {"fault": lambda y: y[..., 0]}}, r"\(2, 144\).*\(2, 144, 1\)"),
        (Pointwise, {"model_args": {"fault": lambda y: y.detach()}}, "no gradient"),
        (Pointwise, {"model_args": {"fault": lambda y: y.view(7)}}, r"test_evaluate.py, line \d+"),
    ],
)
def test_mistakes_are_explained_and_leave_nothing(small, tmp_path, model, options, cause):
    with pytest.raises(CurvbenchError, match=cause):
        evaluate(model, data=small(), out=tmp_path / "runs", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (np.zeros((144, 6)), r"\(144, 6\).*\(6, 144\)"),
        (np.zeros((6, 2, 144)), "shape"),
        (np.full((6, 144), np.nan), "NaN"),
        (np.zeros((6, 144), complex), "real"),
        (np.zeros((6, 144), object), "numpy.save"),
    ],
)
def test_bad_predictions_are_refused(small, tmp_path, content, cause):
    np.save(tmp_path / "p.npy", content)
    with pytest.raises(CurvbenchError, match=cause):
        evaluate(predictions=tmp_path / "p.npy", data=small())


@pytest.mark.parametrize("shape", [(12, 144), (6, 2, 144), (6, 2, 144, 1), (12, 1, 144, 1)])
def test_predictions_are_in_the_datasets_order(small, tmp_path, shape):
    data = small("wrinkle", "heterogeneous-wave", steps=2)
    np.save(tmp_path / "p.npy", np.asfortranarray(data.read("u")[24:, 2:].reshape(shape)))
    assert evaluate(predictions=tmp_path / "p.npy", data=data).metrics["rel_l2"] == 0


def test_an_edited_model_file_is_another_run(small, tmp_path):
    file = shutil.copy("examples/my_model.py", tmp_path)
    before = evaluate(f"{file}:MyModel", data=small(), budget="smoke")
    with open(file, "a") as source:  # noqa: PTH123
        source.write("\nMyModel.needs = ('mesh',)\n")
    assert evaluate(f"{file}:MyModel", data=small(), budget="smoke").stem != before.stem


def test_another_package_registers_models_by_entry_point(small, tmp_path, monkeypatch):
    shutil.copy("examples/my_model.py", tmp_path / "their_package.py")
    monkeypatch.syspath_prepend(tmp_path)
    os.utime(tmp_path, (0, 0))
    assert "theirs" not in registered_models()  # It is installed while Python runs.
    (info := tmp_path / "theirs-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    entries = "[curvbench.models]\ntheirs = their_package:MyModel\nbroken = nowhere:Net\n"
    (info / "entry_points.txt").write_text(entries)
    assert metadata.version("theirs") == "1.0"
    assert evaluate("theirs", data=small(), budget="smoke").model == "theirs"
    listed = {entry["name"]: entry for entry in curvbench.catalogue("models")}
    assert listed["theirs"]["cpu_size"] == {"width": 64}
    assert [name for name, x in listed.items() if "Cannot be loaded" in x["description"]] == [
        "broken"
    ]


def test_memory_is_foreseen_before_training(small, monkeypatch):
    estimate = memory.estimate_bytes(lambda _: Dense(in_channels=3, out_channels=1), 3, 50_000, 8)
    assert estimate == pytest.approx(memory.HEADROOM * 8 * 50_000**2 * 4, rel=0.01)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e7, total=1e7))
    data = small(resolution=25)
    assert evaluate(Pointwise, data=data, epochs=1, batch_size=20).status == "ok"
    with pytest.raises(CurvbenchError, match=r"needs about .* Lower --batch-size"):
        evaluate(Dense, data=data, epochs=1, batch_size=20)


def test_a_solver_that_works_in_place_cannot_change_its_score(small):
    class Meddles(curvbench.Predictor):
        def predict(self, inputs):
            u = inputs.current
            u *= 2
            inputs.boundary[:] = 0
            return u / 2

    assert evaluate(Meddles, data=small()).metrics == evaluate("persistence", data=small()).metrics


def test_predictions_of_one_name_are_seeds_or_else_different_rows(small, tmp_path):
    def rows(*seeds):
        out = tmp_path / str(seeds)
        for offset, seed in enumerate(seeds):
            evaluate(predictions=np.full((6, 144), offset), data=small(), seed=seed, out=out)
        (table,) = curvbench.write_leaderboard(out, out)
        return [len(row.runs) for row in table.rows]

    assert rows(0, 0) == [1, 1]
    assert rows(0, 1) == [2]


def test_a_rerun_keeps_its_probes_and_shows_its_overrides(small, tmp_path):
    for probe in ("rigid", "curvature"):
        result = evaluate("fem", data=small(), model_args={"theta": 0}, probes=probe, out=tmp_path)
    assert list(result.probes) == ["rigid", "curvature"]
    assert curvbench.write_leaderboard(tmp_path, tmp_path)[0].rows[0].label == "fem (theta=0)"


def test_part_of_a_dataset_does_not_pass_for_the_whole(own_copy):
    zarr.open_array(own_copy / "split", mode="r+")[-3:] = 0
    with pytest.raises(CurvbenchError, match="from_samples"):
        evaluate("fem", data=own_copy)
    assert not curvbench.verify(own_copy).ok
