"""Targets on cells and with masked parts: their scores, their loss, and what comes back."""

import numpy as np
import pytest
import pyvista
import torch

import curvbench
from curvbench import CurvbenchError, Dataset
from tests.datasets.cars import area_vectors, cars, lumped, ring

DRAG = "drag = integral(speed*p*nx)"
TARGETS = ["p", "heat", "shear", "cost"]
QUICK = {"epochs": 2, "lr": 1e-3, "device": "cpu"}


def holed(**options):
    """Each target is masked somewhere, and the first sample lacks `heat` altogether."""
    given = cars(**options)
    for i, x in enumerate(given):
        height = x["vertices"][:, 2]
        low = height[x["faces"]].mean(axis=1) < -0.4
        masks = {"p": low, "heat": (height > 0.5) | (i == 0), "cost": i == 1}
        for name, mask in (masks | {"shear": low[:, None].repeat(3, 1)}).items():
            x[name] = np.ma.masked_array(x[name], mask)
    return given


def weights_of(sample, name):
    vertices, faces = sample["vertices"], sample["faces"]
    areas = np.linalg.norm(area_vectors(vertices, faces), axis=1)
    return lumped(vertices, faces) if name == "heat" else areas


def field_l2(sample, name, predicted):
    true = np.ma.filled(sample[name], np.nan).reshape(len(predicted), -1)
    known = ~np.isnan(true[:, 0])
    true, weights = true[known], weights_of(sample, name)[known]
    error = np.reshape(np.ma.getdata(predicted), (len(known), -1))[known] - true
    variation = true - np.average(true, axis=0, weights=weights) * (name != "shear")
    return np.sqrt((weights @ error**2).sum() / (weights @ variation**2).sum())


@pytest.mark.parametrize("make", [cars, holed])
def test_each_target_is_scored_where_it_lies(tmp_path, make):
    data = Dataset.from_samples(tmp_path / "d", given := make(), ["speed"], TARGETS)
    rng, test = np.random.default_rng(0), given[-3:]
    made = {n: [x[n] + 0.05 * rng.normal(size=np.shape(x[n])) for x in test] for n in TARGETS}
    metrics = curvbench.score_predictions(made, data)
    for name in TARGETS[:3]:
        scores = [field_l2(x, name, y) for x, y in zip(test, made[name], strict=True)]
        assert metrics[f"field_l2/{name}"] == pytest.approx(np.mean(scores))
    assert metrics["field_h1"] == metrics["field_h1/heat"] > 0
    joined = {n: np.ma.concatenate(made[n]).filled(np.nan) for n in TARGETS[:3]}
    np.savez(tmp_path / "made.npz", **joined, cost=np.array(made["cost"], float))
    for seed in 0, 1:
        options = {"predictions": tmp_path / "made.npz", "seed": seed, "out": tmp_path / "runs"}
        assert curvbench.evaluate(data=data, **options).metrics == metrics
    assert curvbench.verify(tmp_path / "runs").ok
    made["p"][1] = np.full(len(made["p"][1]), np.nan)
    with pytest.raises(CurvbenchError, match="sample 1 is not finite"):
        curvbench.score_predictions(made, data)
    with pytest.raises(CurvbenchError, match="lack heat"):
        curvbench.score_predictions({"p": joined["p"]}, data)


def test_an_array_may_be_on_the_cells_or_at_the_vertices(tmp_path):
    given = cars(subdivisions=1)
    data, test = (
        Dataset.from_samples(tmp_path / "d", given, ["speed"], "p", record=DRAG),
        given[-3:],
    )
    exact = curvbench.score_predictions(np.array([x["p"] for x in test]), data)
    assert (exact["field_l2"], exact["field_l2/drag"], exact["field_h1"]) == (0, 0, None)
    smooth = np.array([x["speed"] * x["vertices"][:, 0] for x in test])
    on_cells = smooth[:, test[0]["faces"]].mean(axis=2)
    metrics = curvbench.score_predictions(smooth, data)
    scores = [field_l2(x, "p", y) for x, y in zip(test, on_cells, strict=True)]
    assert metrics["field_l2"] == pytest.approx(np.mean(scores))
    pushes = np.array([x["speed"] * area_vectors(x["vertices"], x["faces"])[:, 0] for x in test])
    true, drags = (np.vecdot(p, pushes) for p in ([x["p"] for x in test], on_cells))
    error = np.sqrt(np.mean((drags - true) ** 2))
    assert metrics["field_l2/drag"] == pytest.approx(error / true.std())
    with pytest.raises(CurvbenchError, match=r"\(sample, cell\)"):
        curvbench.score_predictions(on_cells[:, 1:], data)


def test_a_gradient_does_not_reach_across_a_mask(tmp_path):
    """With an error of half the variation, every norm has that ratio."""
    data, test = Dataset.from_samples(tmp_path / "d", holed(), ["speed"], "heat"), holed()[-3:]
    means = [np.ma.average(x["heat"], weights=weights_of(x, "heat")) for x in test]
    made = [((x["heat"] + mean) / 2).filled(1e6) for x, mean in zip(test, means, strict=True)]
    metrics = curvbench.score_predictions(made, data)
    assert (metrics["field_l2"], metrics["field_h1"]) == pytest.approx((0.5, 0.5))


def test_the_loss_is_the_score_and_ignores_what_is_masked(tmp_path):
    data = Dataset.from_samples(tmp_path / "d", given := holed(), ["speed"], TARGETS[:3])
    items = curvbench.TorchDataset(data, "test")
    item, sample = items[0], given[-3]
    output = torch.randn(item["y"].shape, generator=torch.manual_seed(0), requires_grad=True)
    (loss := items.loss(output, item)).backward()
    found = items.physical(output, item).detach().numpy()
    on_cells = found[sample["faces"]].mean(axis=1)
    parts = {"p": on_cells[:, 0], "heat": found[:, 1], "shear": on_cells[:, 2:]}
    scores = [field_l2(sample, name, x) for name, x in parts.items()]
    assert loss.item() == pytest.approx(np.mean(scores), rel=1e-5)
    np.testing.assert_array_equal(item["known"][:, 1], ~sample["heat"].mask)
    np.testing.assert_array_equal(output.grad[:, 1] != 0, ~sample["heat"].mask)
    assert items.collate([items[0], items[1]])["known"].shape == (2, 162, 5)


def test_the_scaling_is_that_of_the_known_values(tmp_path):
    given = holed(subdivisions=1)
    data = Dataset.from_samples(tmp_path / "d", given, ["speed"], ["heat", "cost"])
    items, train = curvbench.TorchDataset(data), given[:5]
    zero, one = (items.physical(torch.full((42, 2), x), items[2])[0].numpy() for x in (0.0, 1.0))
    heat = np.ma.concatenate([x["heat"] for x in train])
    shares = np.concatenate([weights_of(x, "heat") / weights_of(x, "heat").sum() for x in train])
    mean, costs = np.ma.average(heat, weights=shares), np.ma.stack([x["cost"] for x in train])
    deviation = np.ma.average((heat - mean) ** 2, weights=shares) ** 0.5
    np.testing.assert_allclose(zero, [mean, costs.mean()])
    np.testing.assert_allclose(one - zero, [deviation, costs.std()])


def test_linear_fits_only_what_is_known(tmp_path):
    given, rng = (
        [x | {"vertices": cars()[0]["vertices"]} for x in cars(20, subdivisions=1)],
        np.random.default_rng(0),
    )
    for x in given:
        is_masked = (rng.random(42) < 0.2) | (np.arange(42) == 0)
        x["heat"] = np.where(is_masked, np.nan, 300 + x["speed"] * x["vertices"][:, 2])
    data = Dataset.from_samples(tmp_path / "d", given, ["speed"], "heat")
    assert curvbench.evaluate("linear", data=data).metrics["field_l2"] < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"loss": "h1", "unroll": 2, "noise": 0.1, "augment": "rotate"}]
)
def test_everything_at_once_in_time(tmp_path, options):
    given = holed(subdivisions=1)
    for x in given:
        x |= {name: np.ma.stack([x[name] * k for k in (1, 0.9, 0.8)]) for name in TARGETS}
    del given[:2]  # A state cannot be masked as a whole.
    data = Dataset.from_samples(tmp_path / "d", given, ["speed"], TARGETS, dt=0.1)
    result = curvbench.evaluate("resnet", data=data, out=tmp_path / "runs", **QUICK, **options)
    assert result.status == "ok"
    last = data.trajectory(0)
    starts = {name: last[name][0] for name in TARGETS}
    found = curvbench.load(result).rollout(mesh=last, speed=last.speed, **starts)
    assert [found[name].dims for name in TARGETS] == [last[name].dims for name in TARGETS]
    assert np.isfinite(found.p[1:]).all()
    curvbench.plot(data, tmp_path / "a.gif", run=result, field="shear")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """On rings of quads, from a direction on cells to the pressure there."""
    folder, given = tmp_path_factory.mktemp("rings"), []
    for i in range(8):
        quads, sample = ring(i)
        along = np.subtract(*sample["vertices"][quads.T[:2]])
        given.append(sample | {"fibre": along, "speed": 1 + i / 8, "split": [0, 0, 1, 2][i % 4]})
    options = {"on_cells": ["p", "fibre"], "directions": "fibre", "record": DRAG}
    data = Dataset.from_samples(folder / "d", given, ["speed", "fibre"], "p", **options)
    return (
        data,
        quads,
        given[3::4],
        curvbench.evaluate("resnet", data=data, out=folder / "runs", **QUICK),
    )


def in_file(path, quads, sample):
    """Some quads are wound backwards, for repair to turn, and the first has no area."""
    quads = np.where(np.arange(48)[:, None] % 5, quads, quads[:, [0, 3, 2, 1]])
    mesh = pyvista.PolyData.from_regular_faces(sample["vertices"], np.r_[[[0, 0, 1, 1]], quads])
    mesh.cell_data["fibre"] = np.r_[[[1, 0, 0]], sample["fibre"] * (-1) ** np.arange(48)[:, None]]
    mesh.save(path)
    return quads


def test_a_rollout_is_what_was_scored(trained):
    _, _, test, result = trained
    surrogate, scores, drags = curvbench.load(result), [], []
    for x in test:
        found = surrogate.rollout(mesh=x, speed=x["speed"], fibre=x["fibre"])
        assert found.p.dims == ("cell",)
        scores.append(field_l2(x | {"p": x["p"].repeat(2)}, "p", found.p.values.repeat(2)))
        pushes = x["speed"] * area_vectors(x["vertices"], x["faces"])[:, 0]
        drags.append([found.drag, x["p"].repeat(2) @ pushes])
        assert found.drag == pytest.approx(found.p.values.repeat(2) @ pushes, rel=1e-12)
    assert result.metrics["field_l2"] == pytest.approx(np.mean(scores), rel=1e-5)
    predicted, true = np.transpose(drags)
    error = np.sqrt(np.mean((predicted - true) ** 2))
    assert result.metrics["field_l2/drag"] == pytest.approx(error / true.std(), rel=1e-5)


def test_a_module_gives_the_drag_and_its_gradient(trained):
    _, _, (x, _), result = trained
    surrogate, fibre = curvbench.load(result), torch.tensor(x["fibre"])[None]
    module, speed = surrogate.module(x), torch.tensor([1.5], dtype=float, requires_grad=True)
    expected = surrogate.rollout(mesh=x, speed=1.5, fibre=x["fibre"]).drag.item()
    assert module(speed=speed, fibre=fibre)["drag"].item() == pytest.approx(expected, rel=1e-4)
    assert torch.autograd.gradcheck(lambda v: module(speed=v, fibre=fibre)["drag"], speed)


def test_a_prediction_comes_back_on_the_cells_of_a_file(trained, tmp_path):
    (_, quads, (x, _), result), path = trained, tmp_path / "ring.vtp"
    a, b, c, d = x["vertices"][in_file(path, quads, x).T]
    surrogate = curvbench.load(result)
    expected = surrogate.rollout(mesh=x, speed=1.5, fibre=x["fibre"]).p.values
    drag = 1.5 * expected @ np.cross(c - a, d - b)[:, 0] / 2
    found = surrogate.rollout(mesh=path, speed=1.5, fibre="fibre")
    options = {"mesh": path, "inputs": {"speed": 1.5}}
    written = pyvista.read(curvbench.predict(result, tmp_path / "out.vtu", **options))
    stored = curvbench.predict(result, tmp_path / "out.zarr", **options)
    drawn = pyvista.read(curvbench.plot(stored, tmp_path / "again.vtu"))
    for values in found.p, written.cell_data["p"], drawn.cell_data["p"]:
        np.testing.assert_allclose(values, np.r_[np.nan, expected], atol=1e-5)
    for value in found.drag, written["drag"][0], stored.read("drag")[0]:
        assert value == pytest.approx(drag, rel=1e-4)
    finer = surrogate.rollout(mesh=path, remesh=400, speed=1.5, fibre="fibre")
    assert finer.p.shape == (49,)


@pytest.mark.slow
def test_it_is_ranked_probed_and_drawn(tmp_path):
    data = Dataset.from_samples(tmp_path / "d", given := holed(), ["speed"], TARGETS)
    runs, probes = tmp_path / "runs", ["curvature", "rigid"]
    for model in "persistence", "resnet":
        options = QUICK if model == "resnet" else {}
        result = curvbench.evaluate(model, data=data, out=runs, probes=probes, **options)
        assert [result.probes[name]["status"] for name in probes] == ["ok", "ok"]
    curvbench.write_leaderboard(runs, out=tmp_path / "board")
    curvbench.plot(data, tmp_path / "truth.png")
    for field in TARGETS:
        curvbench.plot(data, tmp_path / f"{field}.png", run=runs, field=field)
    exported = pyvista.read(curvbench.plot(data, tmp_path / "truth.vtu"))
    np.testing.assert_array_equal(exported.cell_data["p"], given[-3]["p"].filled(np.nan))
    compared = pyvista.read(curvbench.plot(data, tmp_path / "one.vtu", run=result))
    np.testing.assert_array_equal(compared.cell_data["truth"], exported.cell_data["p"])
