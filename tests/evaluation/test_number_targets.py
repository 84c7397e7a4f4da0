"""A target that is one number, alone or beside fields."""

import numpy as np
import pytest

import curvbench
from curvbench import Dataset
from curvbench.manifolds.triangulations import icosphere
from curvbench.models.registry import find_model
from tests.datasets.cars import cars, lumped
from tests.evaluation.test_every_network import NETWORKS

pytestmark = pytest.mark.filterwarnings("error::curvbench.CurvbenchWarning")


def stored(tmp_path, targets, given=None, **options):
    return Dataset.from_samples(tmp_path / "d", given or cars(), ["speed"], targets, **options)


@pytest.mark.parametrize("targets", [["cost"], ["heat", "cost"]])
def test_a_network_learns_a_number_and_gives_it_back(tmp_path, targets):
    data, test = stored(tmp_path, targets, given := cars(24, subdivisions=1)), given[-3:]
    options = {"epochs": 20, "lr": 3e-3, "batch_size": 4, "device": "cpu"}
    result = curvbench.evaluate("resnet", data=data, out=tmp_path / "run", **options)
    surrogate = curvbench.load(result)
    found = [surrogate.rollout(mesh=x, speed=x["speed"]).cost for x in test]
    assert [x.shape for x in found] == [()] * 3
    true = np.array([x["cost"] for x in test])
    score = np.sqrt(np.mean((np.array(found) - true) ** 2)) / true.std()
    assert result.metrics["field_l2/cost"] == pytest.approx(score, rel=1e-4)
    assert score < 0.5
    each = [result.metrics[f"field_l2/{name}"] for name in targets]
    assert result.metrics["field_l2"] == pytest.approx(np.mean(each))
    assert curvbench.verify(tmp_path / "run").ok
    assert curvbench.verify(data.path).ok


@pytest.mark.slow
@pytest.mark.parametrize("name", [x for x in NETWORKS if "grid" not in find_model(x).needs])
def test_every_network_trains_on_a_number_and_on_cells(tmp_path, name):
    given = [x | {"vertices": icosphere(2).vertices} for x in cars(8, subdivisions=2)]
    data = stored(tmp_path, ["cost", "p"], given)
    result = curvbench.evaluate(name, data=data, epochs=1, lr=1e-4, device="cpu")
    assert result.status == "ok", result.message
    assert np.isfinite([result.metrics["field_l2/cost"], result.metrics["field_l2/p"]]).all()


def test_a_channel_is_read_as_its_mean_by_area(tmp_path):
    data, test = stored(tmp_path, ["cost"]), cars()[-3:]
    channels = [100 + x["vertices"][:, 0] ** 2 for x in test]
    means = [
        np.average(c, weights=lumped(x["vertices"], x["faces"]))
        for c, x in zip(channels, test, strict=True)
    ]
    true = np.array([x["cost"] for x in test])
    with pytest.warns(curvbench.CurvbenchWarning, match="worse than predicting nothing"):
        metrics = curvbench.score_predictions(channels, data)
    assert metrics["field_l2"] == pytest.approx(np.sqrt(np.mean((means - true) ** 2)) / true.std())
    assert metrics["field_h1"] is None


def test_prescribed_vertices_do_not_give_a_number_away(tmp_path):
    given = [x | {"dirichlet": x["vertices"][:, 2] > 0} for x in cars()]
    data = stored(tmp_path, ["heat", "cost"], given)
    boundary = data.samples("test").batch(0).inputs.boundary
    assert boundary.any(axis=(0, 1)).tolist() == [True, False]
    costs = np.array([x["cost"] for x in given])
    score = np.sqrt(np.mean((costs[:5].mean() - costs[-3:]) ** 2)) / costs[-3:].std()
    metrics = curvbench.evaluate("persistence", data=data).metrics
    assert metrics["field_l2/cost"] == pytest.approx(score)


def test_a_number_may_move(tmp_path):
    decay = 0.9 ** np.arange(4)
    given = [x | {"cost": x["speed"] * decay} for x in cars()]
    data = stored(tmp_path, ["cost"], given, dt=0.1)
    true = np.array([x["cost"] for x in given[-3:]])
    score = np.sqrt(np.mean((true[:, 1:] - true[:, :1]) ** 2)) / true[:, 1:].std()
    result = curvbench.evaluate("persistence", data=data, out=tmp_path / "run")
    assert result.metrics["field_l2"] == pytest.approx(score)
    found = curvbench.load(result).rollout(mesh=given[0], speed=1.5, cost=1.5)
    np.testing.assert_allclose(found.cost, [1.5] * 4)
