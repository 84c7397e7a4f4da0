"""A run that has left its dataset behind, alone and among its seeds."""

import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import pyvista
import torch
from safetensors.torch import load_file, save_file

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, Dataset, evaluate, load, predict
from curvbench.manifolds.triangulations import icosphere
from tests.datasets.cars import car, cars
from tests.systems.test_from_files import ROD, rod, strip

pytestmark = pytest.mark.filterwarnings("ignore::curvbench.CurvbenchWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures"
BALL = icosphere(1)
Z = BALL.vertices[:, 2]
QUICK = {"budget": "smoke", "lr": 1e-3}


def travelled(result, folder):
    """The run's files in a new folder, with the dataset and all else deleted."""
    (away := folder / "away").mkdir()
    for file in result.file.parent.glob(f"{result.stem}.*"):
        shutil.copy(file, away)
    shutil.rmtree(result.file.parent / result.data)
    shutil.rmtree(result.file.parent)
    return away


def field_l2(surrogate, trajectories):
    """The definition, on plain arrays."""
    ratios, start = [], int(bool(surrogate.dt))
    for one in trajectories:
        given = {name: one[name].values for name in surrogate.inputs}
        given |= {name: given[name][0] for name in surrogate.targets if start}
        found, mass = surrogate.rollout(mesh=one, **given), one.mass.values
        for name in surrogate.targets:
            true, own = (np.atleast_2d(x[name].values.astype(float))[start:] for x in (one, found))
            variation = true - np.average(true, axis=1, weights=mass)[:, None]
            ratios.append(np.sqrt(((own - true) ** 2 @ mass).sum() / (variation**2 @ mass).sum()))
    return np.mean(ratios)


def heating(path):
    """A ball that starts near 300 K and gains q in each of three frames."""
    samples = [
        {"vertices": BALL.vertices, "faces": BALL.faces, "q": q}
        | {"u": 300 + s * Z + q * np.arange(4)[:, None]}
        for q, s in np.random.default_rng(0).uniform([10, 2], [30, 10], (15, 2))
    ]
    return Dataset.from_samples(path, samples, ["q"], ["u"], dt=0.5)


def posed(path):
    problem = {"initial": "300 + s*x", "source": "q*cos(t + x)", "fixed": "x == -1: 300 - s + q*t"}
    sizes = {"resolution": 6, "refinements": 1, "trajectories": 10, "dt": 0.1, "steps": 3}
    return curvbench.generate(
        path, height="0", params={"q": (1, 2), "s": (5, 9)}, **problem, **sizes
    )


def stored(name):
    return lambda path: Dataset(shutil.copytree(FIXTURES / f"v2/{name}.zarr", path))


def steady(path):
    return Dataset.from_samples(path, cars(), ["speed"], ["heat"])


def on_one_car(path):
    given = [car(0) | {"speed": x, "heat": 300 + x**2 * Z} for x in np.linspace(1, 2, 12)]
    return Dataset.from_samples(path, given, ["speed"], ["heat"])


@pytest.mark.parametrize(
    ("model", "make", "options"),
    [
        ("resnet", heating, QUICK),
        ("diffusionnet", steady, QUICK),
        ("linear", heating, {}),
        ("persistence", steady, {}),
        ("nearest", steady, {}),
        ("gp", on_one_car, {}),
        ("fem", posed, {}),
        pytest.param(
            "simulator", posed, {"model_args": {"refinements": 0}}, marks=pytest.mark.slow
        ),
        pytest.param("resnet", posed, QUICK | {"correct": True}, marks=pytest.mark.slow),
        pytest.param("simulator", stored("spirals"), {}, marks=pytest.mark.slow),
        pytest.param("calibrated", stored("spirals"), {}, marks=pytest.mark.slow),
    ],
)
def test_without_its_dataset_a_surrogate_reproduces_its_score(model, make, options, tmp_path):
    data = make(tmp_path / "data.zarr")
    test = [data.trajectory(i) for i in np.flatnonzero(data.split == 2)]
    result = evaluate(model, data=data, out=tmp_path / "run", **options)
    surrogate = load(travelled(result, tmp_path))
    assert field_l2(surrogate, test) == pytest.approx(
        result.metrics["field_l2"], rel=1e-3, abs=1e-6
    )
    with pytest.raises(CurvbenchError, match="no longer at"):
        surrogate.dataset  # noqa: B018


@pytest.mark.parametrize("model", ["fem", "meshfree", "linear"])
def test_a_solver_of_single_steps_predicts_as_it_did_with_its_dataset(model, own_copy, tmp_path):
    result, given = evaluate(model, data=own_copy, out=tmp_path / "run"), {"u": "x", "f": "y"}
    assert result.weights is None
    expected = load(result, data=own_copy).rollout(3, **given)
    away = travelled(result, tmp_path)
    np.testing.assert_array_equal(load(away).rollout(3, **given).u, expected.u)
    written = predict(away, tmp_path / "p.zarr", inputs=given, steps=3)
    np.testing.assert_allclose(written.read("u")[0], expected.u, atol=1e-6)


def test_a_files_fields_travel_with_a_posed_problem(tmp_path):
    strip().save(part := tmp_path / "strip.vtp")
    options = {"params": {"hot": (1, 2)}, "trajectories": 6, "refinements": 0}
    data = curvbench.generate(tmp_path / "data.zarr", mesh=part, **ROD, **options)
    away = travelled(evaluate("fem", data=data, out=tmp_path / "run"), tmp_path)
    part.unlink()
    written = pyvista.read(predict(away, tmp_path / "p.vtu", inputs={"hot": 1.5}))
    assert written.n_cells == strip().n_cells
    np.testing.assert_allclose(written["u"], 1.5 * rod(written.points[:, 0]), atol=1e-5)


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    data = heating((folder := tmp_path_factory.mktemp("seeds")) / "data.zarr")
    return [evaluate("resnet", data=data, seed=k, out=folder / "runs", **QUICK) for k in range(3)]


@pytest.fixture
def own_seeds(seeds, tmp_path):
    """Their files, far from the dataset."""
    folder = shutil.copytree(seeds[0].file.parent, tmp_path / "seeds")
    return [folder / result.file.name for result in seeds]


def test_other_weights_fail_the_stored_case(own_seeds):
    first, second = (file.with_suffix(".safetensors") for file in own_seeds[:2])
    shutil.copy(second, first)
    with pytest.raises(CurvbenchError, match=r"stored case.*not the same model"):
        load(own_seeds[0])
    weights = load_file(second)
    save_file(weights | {k: x * torch.nan for k, x in weights.items() if "network" in k}, second)
    with pytest.raises(CurvbenchError, match="not the same model"):
        load(own_seeds[1])


def test_a_run_without_its_excerpt_needs_its_dataset(own_seeds, seeds):
    excerpt, data = own_seeds[0].with_suffix(".zip"), seeds[0].file.parent / seeds[0].data
    assert zipfile.is_zipfile(excerpt)
    excerpt.write_bytes(excerpt.read_bytes()[:-100])
    with pytest.raises(CurvbenchError, match=r"Cannot unpack.*--data"):
        load(own_seeds[0])
    excerpt.unlink()
    with pytest.raises(CurvbenchError, match=f"no longer at.*{excerpt.name}"):
        load(own_seeds[0])
    assert len(load(own_seeds[0], data=data).dataset) == 15
    evaluate(from_run=own_seeds[0], data=data)
    assert load(own_seeds[0]).seeds == [0]


class Still(curvbench.Predictor):
    def predict(self, inputs):
        return inputs.current


class Drift(curvbench.Predictor):
    def fit(self, problem, train):
        self.gain = np.mean([(x.truth - x.inputs.current).mean() for x in train.batches(1)])

    def predict(self, inputs):
        return inputs.current + self.gain


class Growth(curvbench.Predictor):
    def predict(self, inputs):
        return 300 + 1.5 * (inputs.current - 300)


class Sinking(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()

    def forward(self, x, geometry):
        return -torch.ones_like(x[..., :1])


def test_a_model_that_saves_nothing_travels_only_if_it_learns_nothing(tmp_path):
    data = heating(tmp_path / "data.zarr")
    still, drift = (evaluate(model, data=data, out=tmp_path / "run") for model in (Still, Drift))
    assert 310 < load(drift, model=Drift).rollout(1, u=300, q=20).u[1, 0] < 330
    shutil.rmtree(data.path)
    assert (load(still, model=Still).rollout(u=300, q=20).u == 300).all()
    with pytest.raises(CurvbenchError, match=r"needs its dataset.*save_to"):
        load(drift, model=Drift)


def test_seeds_give_the_mean_and_the_spread_of_their_own_rollouts(own_seeds, cli):
    given, folder = {"u": 300 + 5 * Z, "q": 20}, own_seeds[0].parent
    each = np.array([load(file).rollout(**given).u for file in own_seeds])
    ensemble = load(folder)
    found = ensemble.rollout(**given)
    assert ensemble.seeds == [0, 1, 2]
    np.testing.assert_allclose(found.u, each.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(found.u_std, each.std(axis=0, ddof=1), atol=1e-10)
    assert not found.u_std[0].any()
    assert found.u_std[1:].all()
    assert "u_std" not in load(own_seeds[0]).rollout(**given)
    for out in ("p.zarr", "p.vtu"):
        options = "--initial", "300 + 5*z", "--input", "q=20", "--out", out
        assert cli("predict", folder, *options).code == 0
    np.testing.assert_allclose(Dataset("p.zarr").trajectory(0).u_std, found.u_std, atol=1e-10)
    np.testing.assert_allclose(pyvista.read("p.vtu")["u_std"], found.u_std[-1], atol=1e-10)


def test_only_finished_seeds_of_one_model_make_an_ensemble(own_seeds):
    folder, last = own_seeds[0].parent, curvbench.Result.load(own_seeds[2])
    replace(last, status="diverged").write(own_seeds[2])
    with pytest.warns(CurvbenchWarning, match="Seed 2 is left out"):
        assert load(folder).seeds == [0, 1]
    for other in (replace(last, seed=0), replace(last, settings=last.settings | {"lr": 1})):
        other.write(own_seeds[2])
        with pytest.raises(CurvbenchError, match="holds 3 results"):
            load(folder)


def test_frames_past_the_trained_length_are_marked(own_seeds, cli):
    surrogate, marks = load(own_seeds[0]), [False] * 4 + [True] * 2
    assert surrogate.rollout(5, u=300, q=20).past_training.values.tolist() == marks
    assert not surrogate.rollout(u=300, q=20).past_training.any()
    command = "predict", own_seeds[0], "--initial", 300, "--input", "q=20", "--steps", 5
    assert "past_training" in cli(*command, "--out", "p.zarr").out
    assert Dataset("p.zarr").trajectory(0).past_training.all("vertex").values.tolist() == marks
    assert "the last 2 are later" in cli(*command, "--out", "p.pvd").out
    assert [pyvista.read(f"p_{k:04}.vtu")["past_training"].all() for k in range(6)] == marks


@pytest.mark.parametrize("model", [Growth, Sinking])
def test_divergence_is_refused_long_before_it_overflows(model, tmp_path):
    result = evaluate(model, data=heating(tmp_path / "data.zarr"), out=tmp_path / "run")
    given = {"inputs": {"u": 310, "q": 20}, "model": model}
    predict(result, tmp_path / "short.vtu", **given)
    with pytest.raises(CurvbenchError, match=r"diverged at step \d\d: u reaches .* from 29\d"):
        predict(result, tmp_path / "long.vtu", steps=60, **given)
    assert not (tmp_path / "long.vtu").exists()


def test_a_solver_may_follow_a_strong_source_for_long(small, tmp_path):
    """On a closed surface, a uniform source raises u by f·t."""
    surrogate = load(evaluate("fem", data=small("sphere"), out=tmp_path))
    found = surrogate.rollout(300, u=0, f=1e4)
    np.testing.assert_allclose(found.u[-1], 1e4 * 300 * surrogate.dt, rtol=1e-9)


def test_initial_gives_the_fields_that_no_input_does(small, cli):
    evaluate("persistence", data=small("torus", "gray-scott"), out="run")
    command = "predict", "run", "--steps", 1, "--overwrite", "--out", "p.zarr", "--initial", 0.8
    for named, other in ("uv", "vu"):
        assert cli(*command, "--input", f"{named}=0.1").code == 0
        np.testing.assert_allclose(Dataset("p.zarr").read(named), 0.1)
        np.testing.assert_allclose(Dataset("p.zarr").read(other), 0.8)
    assert "once for each of: u, v" in cli(*command).err
