"""No ranking depends on units, offsets, the vertices' order, or saving and loading."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import curvbench
from curvbench import CurvbenchWarning, Dataset, evaluate
from curvbench.evaluation.saved import SavedRun
from curvbench.scoring.scores import score
from tests.cases import slow_except

seeded = settings(
    derandomize=True, deadline=None, max_examples=2, database=None, phases=["generate"]
)
# Each with one candidate, since a tie between two could fall either way.
MODELS = {
    "persistence": {},
    "fem": {"model_args": {"mass": "averaged", "theta": 0.5}},
    "meshfree": {"model_args": {"tolerance": 100.0, "theta": 0.0}},
    "linear": {"model_args": {"ridge": 1e-4}},
    "resnet": {"epochs": 2},
    "gat": {"epochs": 2},
    "transolver": {"epochs": 2, "lr": 1e-3},
}


@pytest.fixture(scope="module")
def store(small, tmp_path_factory):
    data = small("wrinkle", resolution=9, dtype="float64")
    vertices, faces, u, f, rim = map(data.read, ("vertices", "faces", "u", "f", "dirichlet"))

    def stored(scale=1.0, offset=0.0, order=slice(None)):
        return Dataset.from_arrays(
            tmp_path_factory.mktemp("data") / "d",
            vertices=vertices[order],
            faces=np.argsort(np.arange(len(rim))[order])[faces],
            u=scale * (u[..., order] + offset),
            f=scale * f[..., order],
            dirichlet=rim[order],
            dt=data.header.dt,
            pde="heat",
        )

    return stored


@pytest.mark.parametrize("model", slow_except(["linear", "resnet"], MODELS))
def test_scores_survive_other_units_another_order_and_reloading(model, store, tmp_path):
    expected = evaluate(model, data=store(), **MODELS[model]).metrics

    @seeded
    @given(st.integers(0, 2**32))
    def check(seed):
        rng = np.random.default_rng(seed)
        data = store(10 ** rng.uniform(-6, 6), rng.uniform(-1e5, 1e5), rng.permutation(81))
        result = evaluate(model, data=data, out=tmp_path, **MODELS[model])
        for name in "paper_l2", "paper_h1":
            assert result.metrics[name] == pytest.approx(expected[name], rel=1e-3)
        again = score(SavedRun.open(result).predictor(data).predict, data.samples("test"))
        assert again.as_dict() == pytest.approx(result.metrics, rel=1e-6)

    check()


def arrays_of(data):
    return {name: data.read(name) for name in ("vertices", "faces")}


@pytest.mark.parametrize(("model", "options"), [("linear", {}), ("resnet", {"epochs": 5})])
def test_a_steady_target_is_centred(small, tmp_path, model, options):
    data = small("sphere", dtype="float64")
    u, f = data.read("u")[:, 0], data.read("f")[:, 0]
    gauge, kelvin = (
        evaluate(
            model,
            data=Dataset.from_arrays(tmp_path / str(t), **arrays_of(data), u=t + u, f=u + f / 9),
            **options,
        ).metrics["field_l2"]
        for t in (0, 300)
    )
    assert kelvin == pytest.approx(gauge, rel=1e-3)
    assert kelvin < 0.8


@pytest.mark.parametrize("steps", [1, 3])
def test_no_field_hides_behind_a_larger_one(small, tmp_path, steps):
    data = small("sphere", steps=steps, dtype="float64")
    u, v = 1e5 * data.read("u"), 1e-3 * data.read("u")[::-1]
    both = Dataset.from_arrays(tmp_path / "d", **arrays_of(data), u=u, v=v, dt=1)
    truth, still = (np.stack([u, v], -1)[-6:, frames] for frames in (slice(1, None), slice(-1)))
    with pytest.warns(CurvbenchWarning, match="paper_l2/v"):
        wrong = evaluate(predictions=truth * [1, -1], data=both, name="wrong", out=tmp_path / "r")
    fair = evaluate(predictions=(truth + still) / 2, data=both, name="fair", out=tmp_path / "r")
    assert wrong.metrics["paper_l2"] < 1e-6 < fair.metrics["paper_l2"]
    assert wrong.metrics["balanced_l2"] == pytest.approx(wrong.metrics["paper_l2/v"] / 2)
    assert fair.metrics["balanced_l2"] == pytest.approx(25)
    (table,) = curvbench.write_leaderboard(tmp_path / "r", tmp_path / "site")
    assert [row.runs[0].model for row in table.rows] == ["fair", "wrong"]
    assert table.rows[0].estimates["balanced_l2"].interval == pytest.approx((25, 25), rel=1e-4)


@pytest.mark.parametrize("slip", [lambda y: y / 50, lambda y: y[::-1], lambda y: y[:, ::-1]])
def test_predictions_far_worse_than_none_get_a_hint(small, slip):
    truth = small().read("u")[small().split == 2, 1]
    with pytest.warns(CurvbenchWarning, match="scaled units.*another order"):
        curvbench.score_predictions(slip(truth), small())
