"""The flat benchmarks' protocol, on datasets small enough to score by hand."""

import meshio
import numpy as np
import pytest
import torch
import xarray
from torch import nn

import curvbench
from curvbench import CurvbenchError, Dataset, Predictor, TorchDataset, evaluate
from curvbench.datasets.fields import Field
from curvbench.datasets.planar import cloud_domains, grid_domains, grid_points
from curvbench.datasets.schema import Header, default_split
from curvbench.datasets.source import InMemory
from curvbench.datasets.writer import write_dataset
from curvbench.evaluation.results.pictures import Scene, unpack
from curvbench.evaluation.saved import SavedRun
from curvbench.scoring.scores import score

COUNT = 40
TEST = default_split(COUNT) == 2
# Graded, so that weighing by area would give other scores.
GRID = grid_points(np.linspace(0, 1, 5) ** 3, np.linspace(0, 1, 4))


def store(path, domains, fields, times=(0.0,), **header):
    usual = {"window": 0, "order": 0, "dt": None, "targets": ["u"], "note": "Made up."}
    header = Header(
        **usual | header,
        name=path.stem,
        fingerprint=path.stem,
        recipe={},
        equation=None,
        truth="numerical",
        protocol="flat",
        grid_shape=domains[0].grid_shape,
    )
    values = {Field(name, moves=x.ndim == 3): x for name, x in fields.items()}
    source = InMemory(header, domains, values, np.array(times), default_split(COUNT), "float64")
    write_dataset(path, source)
    return Dataset(path)


def literatures_error(prediction, truth):
    errors, truths = (x.reshape(len(x), -1) for x in (prediction - truth, truth))
    return np.mean(np.linalg.norm(errors, axis=1) / np.linalg.norm(truths, axis=1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("flat")


@pytest.fixture(scope="module")
def steady(folder):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(COUNT, 20))
    fields = {"a": a, "u": 100 + a}
    return store(folder / "steady.zarr", grid_domains(GRID[None]), fields, inputs=["a"])


@pytest.fixture(scope="module")
def clouds(folder):
    rng = np.random.default_rng(0)
    points = rng.random((COUNT, 12, 2))
    fields = {"x": points[..., 0], "y": points[..., 1], "u": 1 + points.prod(axis=-1)}
    return store(folder / "clouds.zarr", cloud_domains(points), fields, inputs=["x", "y"])


@pytest.fixture(scope="module")
def decaying(folder):
    rng = np.random.default_rng(0)
    u = rng.normal(size=(COUNT, 1, 20)) * 0.9 ** np.arange(7)[:, None]
    moving = {"inputs": ["u"], "window": 3, "order": 1, "dt": 1.0, "rollout": True}
    return store(folder / "decay.zarr", grid_domains(GRID[None]), {"u": u}, range(7), **moving)


@pytest.fixture(scope="module")
def forged(folder):
    rng = np.random.default_rng(0)
    times, die = np.linspace(0, 1, 4), rng.normal(size=(COUNT, 20))
    t = np.broadcast_to(times[:, None], (COUNT, 4, 20))
    moved = die[:, None] * t
    fields = {"die": die, "t": t, "deformed_x": 50 + moved, "displacement_x": moved}
    header = {"inputs": ["die", "t"], "targets": ["deformed_x", "displacement_x"]}
    parts = {"displacement": ["displacement_x"]}
    domains = grid_domains(GRID[None])
    return store(folder / "forged.zarr", domains, fields, times, parts=parts, **header)


def test_the_metric_is_the_literatures_and_ranks(steady):
    truth = steady.read("u")[TEST]
    prediction = truth + np.random.default_rng(1).normal(size=truth.shape) * np.arange(20)
    result = evaluate(predictions=prediction, data=steady)
    assert result.metrics["unweighted_l2"] == pytest.approx(literatures_error(prediction, truth))
    assert result.metrics["rel_l2"] != pytest.approx(result.metrics["unweighted_l2"], rel=0.05)
    assert (result.ranked_by, result.note) == ("unweighted_l2", "Made up.")


class Halving(Predictor):
    def predict(self, inputs):
        return inputs.current / 2


def test_a_rollout_runs_on_its_own_predictions(decaying, tmp_path):
    u = decaying.read("u")[TEST]
    prediction = u[:, 2:3] * 0.5 ** np.arange(1, 5)[:, None]
    result = evaluate(Halving, data=decaying, out=tmp_path)
    assert result.metrics["unweighted_l2"] == pytest.approx(literatures_error(prediction, u[:, 3:]))
    assert curvbench.score_predictions(prediction, decaying) == pytest.approx(result.metrics)
    assert result.groups == np.arange(TEST.sum()).repeat(4).tolist()
    error = prediction[0, -1] - u[0, -1]
    assert unpack(result.picture) == pytest.approx(error, abs=np.abs(error).max() / 250)
    assert Scene.load(tmp_path, result.fingerprint).truth == pytest.approx(u[0, -1])
    assert evaluate("persistence", data=decaying).metrics["paper_l2"] == pytest.approx(100)


def test_outputs_on_true_states_cannot_pass_for_a_rollout(decaying):
    test = TorchDataset(decaying, "test")
    with pytest.raises(CurvbenchError, match="rollout"):
        test.score(torch.stack([item["y"] for item in test]))


class Late(Predictor):
    def predict(self, inputs):
        moved = inputs.fields["die"][:, 0] * inputs.fields["t"][:, 0] ** 2
        return np.stack([50 + moved, moved], axis=-1)


def test_time_is_an_input_and_a_part_is_scored_apart(forged):
    die, times = forged.read("die")[TEST, None], forged.times[:, None]
    late, true = (np.stack([50 + die * t, die * t], axis=-1) for t in (times**2, times))
    metrics = evaluate(Late, data=forged).metrics
    assert metrics["unweighted_l2"] == pytest.approx(literatures_error(late, true))
    assert metrics["unweighted_l2_displacement"] == pytest.approx(
        literatures_error(late[..., 1], true[..., 1])
    )


class Affine(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.map = nn.Linear(in_channels, out_channels)

    def forward(self, x, geometry):
        return self.map(x)


def test_a_steady_target_is_standardised_and_the_scaling_saved(steady, tmp_path):
    result = evaluate(Affine, data=steady, lr=0.1, out=tmp_path / "runs")
    assert result.metrics["unweighted_l2"] < 1e-4  # The mean alone gives 1e-2.
    batch = steady.samples("test").batch(0)
    loaded = SavedRun.open(tmp_path / "runs", Affine).predictor(steady)
    assert loaded.predict(batch.inputs) == pytest.approx(batch.truth, rel=1e-3)


def test_a_step_over_many_shapes_is_the_step_of_one_batch(clouds, tmp_path):
    fields = {name: clouds.read(name) for name in "xyu"}
    one = store(tmp_path / "one.zarr", clouds.domains[:1], fields, inputs=["x", "y"])
    apart, together = (
        evaluate(Affine, data=data, batch_size=COUNT, epochs=5, lr=0.1) for data in (clouds, one)
    )
    assert apart.history["loss"] == pytest.approx(together.history["loss"], rel=1e-4)
    assert apart.history["loss"][-1] < 0.8 * apart.history["loss"][0]


def test_each_sample_meets_its_own_coordinates(clouds):
    class FromPositions(Predictor):
        def predict(self, inputs):
            return 1 + inputs.domain.mesh.vertices[None, :, :2].prod(axis=-1, keepdims=True)

    assert evaluate(FromPositions, data=clouds).metrics["unweighted_l2"] < 1e-12


def test_the_literature_trains_on_validation_data_and_keeps_the_last_epoch(steady):
    seen = []

    class Counting(Affine):
        def forward(self, x, geometry):
            seen.append(len(x) * self.training)
            return self.map(x)

    result = evaluate(Counting, data=steady, epochs=3, literature=True)
    assert sum(seen) == 3 * (~TEST).sum()
    assert (result.chosen["epoch"], result.history["validation"], result.search) == (3, [], [])
    assert result.division == "cpu, epochs 3, literature"
    with pytest.raises(CurvbenchError, match="--tune"):
        evaluate(Affine, data=steady, literature=True, tune=True)
    with pytest.raises(CurvbenchError, match="validation"):
        curvbench.validation_score(Affine, data=steady, literature=True)


@pytest.mark.parametrize("data", ["steady", "clouds", "decaying", "forged"])
def test_point_models_run_on_every_form_and_mesh_models_on_grids(data, request):
    dataset = request.getfixturevalue(data)
    quick = {"data": dataset, "train_steps": 1}
    assert evaluate("galerkin-transformer", **quick).status == "ok"
    assert evaluate("gat", **quick).status == ("not-applicable" if data == "clouds" else "ok")


def test_state_that_is_no_tensor_does_not_stop_training_or_loading(steady, tmp_path):
    class Noted(Affine):
        def get_extra_state(self):
            return {"version": 1}

        def set_extra_state(self, state):
            assert state == {"version": 1}

    result = evaluate(Noted, data=steady, budget="smoke", out=tmp_path / "runs")
    loaded = SavedRun.open(tmp_path / "runs", Noted).predictor(steady)
    assert score(loaded.predict, steady.samples("test")).as_dict() == pytest.approx(result.metrics)


def is_left_unpadded(data):
    told, left = (
        evaluate("fno", data=data, train_steps=1, model_args={"periodic": is_told})
        for is_told in (True, False)
    )
    return told.metrics == left.metrics


def test_only_a_periodic_grid_is_not_padded(steady, tmp_path):
    fields = {name: steady.read(name) for name in "au"}
    joined = store(tmp_path / "d.zarr", steady.domains[:1], fields, inputs=["a"], periodic=True)
    assert is_left_unpadded(joined)
    assert not is_left_unpadded(steady)


@pytest.mark.slow
def test_the_generated_flow_is_not_padded(small):
    assert is_left_unpadded(small("flat", "navier-stokes", trajectories=3, resolution=8))


def test_a_run_that_blows_up_has_diverged_even_with_no_validation(steady):
    assert evaluate(Affine, data=steady, epochs=1, lr=1e6, literature=True).status == "diverged"


def test_noise_on_a_steady_problem_is_refused(steady):
    with pytest.raises(CurvbenchError, match="--noise"):
        evaluate(Affine, data=steady, noise=0.1)


@pytest.mark.parametrize("cut", [{"time": slice(5)}, {"trajectory": slice(-1)}])
def test_a_slice_of_data_without_a_recipe_cannot_pass_for_the_whole(decaying, cut, tmp_path):
    whole = xarray.open_zarr(decaying.path, consolidated=False).load().drop_encoding()
    whole.isel(cut).to_zarr(tmp_path / "cut.zarr", consolidated=False, write_empty_chunks=True)
    with pytest.raises(CurvbenchError, match="whose name it bears"):
        evaluate("persistence", data=tmp_path / "cut.zarr")


def test_a_plot_shows_the_rollout_that_was_scored(decaying, tmp_path):
    evaluate(Halving, data=decaying, out=tmp_path / "runs")
    path = curvbench.plot(decaying, tmp_path / "last.vtu", run=tmp_path / "runs", model=Halving)
    last_given = decaying.read("u")[TEST][0, 2]
    assert meshio.read(path).point_data["prediction"].ravel() == pytest.approx(last_given / 16)
