from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import trimesh

import curvbench
from curvbench import CurvbenchError, TorchDataset, evaluate, predict


@pytest.fixture(scope="module")
def run(small, tmp_path_factory):
    @cache
    def make(model, *data, **options):
        out = tmp_path_factory.mktemp("run")
        evaluate(model, data=small(*data, **options), budget="smoke", out=out)
        return out

    return make


def test_a_harmonic_decays_on_the_users_mesh(run, cli):
    """Δz = −2z on the unit sphere, so with f = 2z, z + xy becomes z + xy·exp(−6t)."""
    saved = run("fem", "sphere", resolution=2)  # No other test may use it, since it is edited.
    (file,) = saved.glob("*.json")
    result = curvbench.Result.load(file)
    replace(result, chosen=result.chosen | {"theta": 0}).write(file)  # unstable on the finer mesh
    trimesh.creation.icosphere(4, radius=1000).export("ball.stl")
    formulas = ["--initial", "z/1000 + x*y/1e6", "--source", "2*z/1000"]  # in the file's units
    assert cli("predict", saved, "--mesh", "ball.stl", *formulas, "--out", "p.zarr").code == 0
    data = curvbench.Dataset("p.zarr")
    radius = np.linalg.norm(data.read("vertices")[0])  # at the area of the training mesh
    (x, y, z), t = data.read("vertices").T / radius, data.times[:, None] / radius**2
    expected = z * (radius**2 + (1 - radius**2) * np.exp(-2 * t)) + x * y * np.exp(-6 * t)
    np.testing.assert_allclose(data.read("u")[0], expected, atol=0.01)
    assert np.abs(expected[-1] - expected[0]).max() > 0.3
    assert len(data.read("file_vertex")) == len(x)
    assert cli("plot", "p.zarr", "--out", "p.png").code == 0
    assert "not truth" in cli("evaluate", "--model", "fem", "--data", "p.zarr").err


def test_a_wave_takes_two_frames_and_its_rim_from_the_formula(run, tmp_path):
    saved = run("persistence", "wrinkle", "heterogeneous-wave")
    data = predict(saved, tmp_path / "p", initial="x + t", coefficient="2 + sin(y)", steps=3)
    x, y, _ = data.read("vertices").T
    expected = x + np.where(data.read("dirichlet"), data.times[4], data.times[1])
    np.testing.assert_allclose(data.read("u")[0, -1], expected, rtol=1e-6)
    np.testing.assert_allclose(data.read("a")[0], 2 + np.sin(y), rtol=1e-6)


def test_a_network_from_an_open_surface_steps_on_a_closed_one(run, tmp_path):
    data = predict(run("gat"), tmp_path / "p", surface="torus", initial="sin(x)", steps=2)
    change = np.abs(np.diff(data.read("u")[0], axis=0))
    assert change.shape == (2, 512)
    assert 0 < change.max() < 0.5


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("linear", {"surface": "torus"}, "tied to the mesh"),
        ("fem", {"coefficient": "2"}, "without a coefficient"),
        ("fem", {"initial": ["x", "y"]}, "once for each"),
        ("fem", {"source": "log(x)"}, "not finite"),
        ("fem", {"resolution": 9}, "--surface"),
        ("fem", {"source": "exp(60*t)"}, "diverged at step"),
    ],
)
def test_bad_predictions_are_refused(run, tmp_path, model, options, cause):
    with pytest.raises(CurvbenchError, match=cause):
        predict(run(model), tmp_path / "p", **{"initial": "x"} | options)
    assert not (tmp_path / "p").exists()


def test_ones_own_loop_reaches_the_harnesss_score(small):
    data = small()
    train, test = TorchDataset(data), TorchDataset(data, "test")
    torch.manual_seed(0)
    model = torch.nn.Linear(3, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.3)
    for _ in range(30):
        for batch in torch.utils.data.DataLoader(train, batch_size=22):
            optimizer.zero_grad()
            curvbench.mass_weighted_loss(model(batch["x"]), batch["y"], batch["mass"][0]).backward()
            optimizer.step()
    items = next(iter(torch.utils.data.DataLoader(test, batch_size=99)))
    assert test.score(model(items["x"]))["paper_l2"] < 70
    assert test.score(items["y"])["paper_l2"] < 1e-10
    still = curvbench.score_predictions(data.read("u")[24:, 0], data)
    assert test.score(0 * items["y"]) == still == evaluate("persistence", data=data).metrics
    assert test.geometry().vertex_count == 144
