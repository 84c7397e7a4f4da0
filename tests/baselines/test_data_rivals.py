"""On a user's results: `nearest` and `gp`, and what networks are given and trained for."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.interpolate import CubicSpline

import curvbench
from curvbench.baselines.classical import gp
from curvbench.evaluation.results.marks import marks
from curvbench.manifolds.triangulations import icosphere

QUICK = {"train_steps": 150, "lr": 0.02, "batch_size": 2}


def balls(count=30, resolutions=(2,), is_masked=False):
    """The wind's pressure depends on the normal, the height and the size, but not on `idle`."""
    rng = np.random.default_rng(0)
    for k in range(count):
        ball, (size, idle) = icosphere(resolutions[k % len(resolutions)]), rng.uniform(1, 2, 2)
        n = ball.vertices
        p = np.sin(2 * size) * n[:, 0] + size * n[:, 2]
        p = np.where(is_masked & (n[:, 1] > 0.6), np.nan, p)
        yield {
            "vertices": size * n,
            "faces": ball.faces,
            "p": p,
            "drag": size**3,
            "size": size,
            "idle": idle,
        }


def stored(path, inputs, targets, **options):
    return curvbench.Dataset.from_samples(path / "d", balls(**options), inputs, targets)


class Pointwise(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        layers = (
            torch.nn.Linear(in_channels, 32),
            torch.nn.Tanh(),
            torch.nn.Linear(32, out_channels),
        )
        self.layers, self.sizes = torch.nn.Sequential(*layers), set()

    def forward(self, x, geometry):
        self.sizes.add(geometry.vertex_count)
        return self.layers(x)


@pytest.mark.parametrize(("resolutions", "bound"), [((2,), 1e-3), ((2, 3), 0.06)])
def test_gp_interpolates_fields_and_numbers(tmp_path, resolutions, bound):
    data = stored(tmp_path, ["idle", "size"], ["p", "drag"], resolutions=resolutions)
    result = curvbench.evaluate("gp", data=data, out=tmp_path / "run")
    assert result.metrics["field_l2/p"] < bound
    assert result.metrics["field_l2/drag"] < 5e-3
    ball = icosphere(2)
    found = curvbench.load(result).rollout(mesh=(1.5 * ball.vertices, ball.faces), size=1.5, idle=1)
    assert found.drag.item() == pytest.approx(1.5**3, rel=1e-3)


def test_gp_finds_the_noise_and_the_number_that_does_not_matter():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 2))
    signal = CubicSpline(np.arange(-5, 6), rng.normal(size=(11, 20)))(x[:, 0])
    used, idle, noise = np.exp(gp._tuned(x, signal + 0.1 * rng.normal(size=signal.shape)))
    assert idle > 30 * used
    assert 0.002 < noise < 0.02


def test_gp_takes_its_numbers_from_the_shapes_and_one_mask_spoils_no_other_target(tmp_path):
    samples = [x | {"q": y["p"]} for x, y in zip(balls(), balls(is_masked=True), strict=True)]
    data = curvbench.Dataset.from_samples(tmp_path / "d", samples, [], ["p", "q"])
    scores = curvbench.evaluate("gp", data=data).metrics
    assert max(scores["field_l2/p"], scores["field_l2/q"]) < 0.01


def test_a_mesh_with_another_origin_is_refused(tmp_path):
    run = curvbench.evaluate(
        "nearest", data=stored(tmp_path, [], ["p"], count=5), out=tmp_path / "run"
    )
    ball = icosphere(2)
    with pytest.raises(curvbench.CurvbenchError, match=r"a move by \(-2, "):
        curvbench.load(run).rollout(mesh=(1.5 * ball.vertices + [2, 0, 0], ball.faces))


@pytest.mark.parametrize(
    ("change", "record", "cause"),
    [
        (lambda k, x: {"side": 1e-17 * k}, (), "side is at most .* round-off"),
        (lambda k, x: {}, "side = integral(p*ny)", "side is at most .* round-off"),
        (lambda k, x: {"faces": x["faces"][:, :: (-1) ** k]}, "side = integral(p*nz)", "one way"),
    ],
)
def test_a_number_that_means_nothing_is_refused(tmp_path, change, record, cause):
    samples = [x | change(k, x) for k, x in enumerate(balls(5))]
    with pytest.raises(curvbench.CurvbenchError, match=cause):
        curvbench.Dataset.from_samples(tmp_path / "d", samples, [], ["drag", "side"], record=record)


@pytest.mark.parametrize("is_masked", [False, True])
def test_nearest_looks_answers_up_and_travels(tmp_path, is_masked):
    data = stored(tmp_path, [], ["p"], is_masked=is_masked)
    result = curvbench.evaluate("nearest", data=data, out=tmp_path / "run")
    assert result.metrics["field_l2"] < 0.06
    exact = curvbench.evaluate(
        "nearest", data=data, model_args={"neighbours": 1}, out=tmp_path / "one"
    )
    seen = data.trajectory(int(np.argmin(data.split)))
    found, is_known = curvbench.load(exact).rollout(mesh=seen).p.values, np.isfinite(seen.p.values)
    np.testing.assert_allclose(found[is_known], seen.p[is_known], atol=1e-9)


def test_a_table_says_which_rivals_it_lacks(tmp_path):
    data = stored(tmp_path, [], ["p"], count=10)
    for model, lacking in ("persistence", "nearest and gp"), ("gp", "nearest"), ("nearest", None):
        curvbench.evaluate(model, data=data, out=tmp_path / "runs")
        curvbench.write_leaderboard(tmp_path / "runs", tmp_path / "site")
        text = (tmp_path / "site/leaderboard.md").read_text("utf-8")
        assert f"lacks {lacking}," in text if lacking else "lacks" not in text


def test_a_network_sees_the_position_the_normal_and_the_size(tmp_path):
    data = stored(tmp_path, ["idle"], ["p"])
    assert curvbench.TorchDataset(data).in_channels == 8
    assert curvbench.evaluate(Pointwise, data=data, **QUICK).metrics["field_l2"] < 0.15


def test_the_budget_counts_steps_and_searches_for_the_rate(tmp_path):
    result = curvbench.evaluate(
        Pointwise, data=stored(tmp_path, [], ["p"], count=5), budget="smoke"
    )
    assert (result.settings["train_steps"], result.settings["epochs"]) == (5, None)
    assert len(result.search) >= 3
    assert not marks([result], False)
    assert marks([replace(result, settings={"epochs": 30})], False) == ["earlier protocol"]


def test_a_network_trains_on_some_points_and_is_scored_on_all(tmp_path):
    data = stored(tmp_path, [], ["p", "drag"], resolutions=(3,))
    result = curvbench.evaluate(
        Pointwise, data=data, points=100, **QUICK | {"train_steps": 400}, out=tmp_path / "run"
    )
    assert max(result.metrics["field_l2/p"], result.metrics["field_l2/drag"]) < 0.3
    surrogate, one = curvbench.load(result, model=Pointwise), data.trajectory(0)
    assert np.abs(surrogate.rollout(mesh=one).p - one.p).mean() < 0.25
    assert max(surrogate.network.sizes) <= 100
    assert curvbench.evaluate("gat", data=data, points=100).status == "not-applicable"


@pytest.mark.parametrize("faces", [slice(None), slice(40, None)], ids=["closed", "open"])
def test_the_winding_of_a_new_mesh_changes_neither_its_pressure_nor_its_drag(tmp_path, faces):
    samples = [x | {"faces": x["faces"][:, ::-1]} for x in balls(10)]
    record = "push = integral(p*nz)"
    data = curvbench.Dataset.from_samples(tmp_path / "d", samples, [], ["p"], record=record)
    surrogate = curvbench.load(curvbench.evaluate("nearest", data=data, out=tmp_path / "run"))
    ball, found = icosphere(2), []
    for order in 1, -1:
        trimesh.Trimesh(1.5 * ball.vertices, ball.faces[faces, ::order]).export(
            tmp_path / "new.stl"
        )
        found.append(surrogate.rollout(mesh=tmp_path / "new.stl").push.item())
    assert found[0] == pytest.approx(found[1])
    assert max(found[0], *data.read("push")) < 0
