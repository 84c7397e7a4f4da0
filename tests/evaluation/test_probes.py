from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import curvbench
from curvbench import CurvbenchError, Dataset, Predictor, evaluate
from curvbench.baselines.classical.fem import FEM
from curvbench.baselines.classical.meshfree import Meshfree
from curvbench.evaluation.probes import cost
from curvbench.evaluation.probes.clock import Racer
from curvbench.evaluation.probes.cost import break_even
from curvbench.evaluation.saved import SavedRun
from curvbench.generators.variations import vary
from curvbench.leaderboard.commands import command
from curvbench.manifolds.operators import stiffness
from curvbench.scoring.rollout import error_curve
from curvbench.scoring.stepping import roll_out
from tests.datasets.parts import INPUTS, TARGETS, part


class Triples(Predictor):
    def predict(self, inputs):
        return 3 * inputs.current


def test_shapes_are_split_and_a_batch_keeps_to_one(small):
    data = small("shapes", trajectories=60)
    heights = data.read("vertices")[..., 2]
    assert len(np.unique(heights, axis=0)) == len(heights) == 6 + 1 + 2
    assert all(len(set(data.split[data.shape_index == shape])) == 1 for shape in range(9))
    for batch in data.samples("train").batches(5, np.random.default_rng(0)):
        assert {data.domains[shape] for shape in data.shape_index[batch.index]} == {
            batch.inputs.domain
        }
    fewer = small("shapes")
    np.testing.assert_array_equal(fewer.read("vertices")[-1], data.read("vertices")[7])
    assert "many shapes" in evaluate("linear", data=data).message
    assert evaluate("gat", data=data, budget="smoke").status == "ok"


@pytest.mark.slow
def test_data_on_many_shapes_pass_verification(small):
    assert curvbench.verify(small("shapes", trajectories=60).path).ok


def test_variations_change_one_thing(small):
    data = small("sphere")
    held_out = data.read("u")[data.split > 0]
    finer, fresh, rough = (vary(data, probe) for probe in ("finer", "rollout", "frequency"))
    np.testing.assert_allclose(finer.read("u")[..., :42], held_out, atol=1e-6)
    assert finer.header.dt == fresh.header.dt == rough.header.dt == data.header.dt
    assert len(fresh.times) == 51
    assert np.abs(fresh.read("u")[:, 0] - held_out[:, 0]).max(axis=1).min() > 0.5

    def steepness(dataset):
        u, mesh = dataset.read("u")[:, 0].T, dataset.domains[0].mesh
        return (u * (stiffness(mesh) @ u)).sum() / (mesh.vertex_areas @ u**2).sum()

    assert 1.4 < steepness(rough) / steepness(data) < 1.5**2 * 1.2


def test_a_rollout_feeds_back_its_own_output_with_the_true_rim(small):
    data = small("wrinkle", "wave", steps=5)
    u, rim = data.read("u")[24:].astype(float), data.read("dirichlet")
    (steps,) = data.samples("test").sequences(99)
    *_, last = roll_out(lambda inputs: inputs.extrapolated, [batch.inputs for batch in steps])
    coasting = u[:, 0] + 6 * (u[:, 1] - u[:, 0])
    np.testing.assert_allclose(last[..., 0], np.where(rim, u[:, 6], coasting), atol=1e-12)


def test_the_error_curve_and_the_step_of_divergence(small):
    data = vary(small("sphere"), "rollout")
    u, mass = data.read("u")[data.split == 2].astype(float), data.read("mass")
    expected = np.sqrt((u[:, 1:] - u[:, :1]) ** 2 @ mass / (u[:, 1:] ** 2 @ mass)).mean(axis=0)
    curve = error_curve(lambda inputs: inputs.current, data.samples("test"))
    np.testing.assert_allclose(curve.errors, expected)
    assert curve.diverged_at is None
    # 1.5² − 1 is under the limit of 2, and 1.5³ − 1 is over it.
    assert error_curve(lambda inputs: 1.5 * inputs.current, data.samples("test")).diverged_at == 3
    assert error_curve(lambda inputs: np.nan * inputs.current, data.samples("test")).errors == []


def test_fem_under_every_probe_but_the_shifts(small):
    older = ["rollout", "resolution", "remesh", "rigid", "frequency", "curvature", "cost"]
    result = evaluate("fem", data=small("torus", resolution=16, trajectories=10), probes=older)
    probes, plain = result.probes, result.metrics["paper_l2"]
    assert {report["status"] for report in probes.values()} == {"ok"}
    assert len(probes["rollout"]["rel_l2"]) == 50
    assert max(probes["rollout"]["rel_l2"]) < 0.1
    coarser, finer = (probes["resolution"][side]["paper_l2"] for side in ("coarser", "finer"))
    assert coarser > 2 * plain > 4 * finer
    assert probes["remesh"]["paper_l2"] > plain < probes["frequency"]["paper_l2"]
    assert probes["rigid"]["paper_l2"] == pytest.approx(plain)
    bands = probes["curvature"]["bands"]
    assert sum(band["area_share"] for band in bands) == pytest.approx(1)
    assert min(b["paper_l2"] for b in bands) < plain < max(b["paper_l2"] for b in bands)
    # The outer half of this torus has the area 4π² + 4π, of 8π².
    outside = sum(
        b["area_share"] * ((b["name"] == "flat") / 2 + ("positive" in b["name"])) for b in bands
    )
    assert outside == pytest.approx(1 / 2 + 1 / (2 * np.pi), abs=0.03)
    assert probes["cost"]["fem_paper_l2"] == plain
    assert probes["resolution"]["coarser"]["chosen"] != probes["resolution"]["finer"]["chosen"]


@pytest.fixture
def untuned(monkeypatch):
    for rival in FEM, Meshfree:
        monkeypatch.setattr(rival, "candidates", lambda problem: [{}])


def test_cost_leaves_out_the_preparation_of_each_shape(small, monkeypatch, untuned):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(Racer, "clock", staticmethod(lambda: clock.now))

    class KeepsOneShape(Predictor):
        domain = None

        def predict(self, inputs):
            clock.now += len(inputs) + 1000 * (inputs.domain is not self.domain)
            self.domain = inputs.domain
            return inputs.current

    result = evaluate(KeepsOneShape, data=small("shapes", trajectories=60), probes="cost")
    assert result.probes["cost"]["inference_seconds_per_sample"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("meshfree", "pays"), [((0.1, 0.5), False), ((0.1, 3), True), ((3, 0.5), True)]
)
def test_training_never_pays_if_meshfree_is_faster_and_better(
    small, monkeypatch, untuned, meshfree, pays
):
    error = evaluate("persistence", data=small("sphere")).metrics["paper_l2"]
    rivals = {Racer("fem", None): 2 * error, Racer("meshfree", None): meshfree[0] * error}
    monkeypatch.setattr(cost, "_rivals", lambda *_: rivals)
    monkeypatch.setattr(cost, "seconds_per_sample", lambda *_: [1, 2, meshfree[1]])
    report = evaluate("persistence", data=small("sphere"), probes="cost").probes["cost"]
    assert (report["break_even_solves"] != "never") == pays


def test_what_cannot_apply_says_why(small, tmp_path):
    probes = evaluate(
        "linear", data=small("sphere"), probes=["resolution", "remesh", "rigid"]
    ).probes
    assert [report["status"] for report in probes.values()] == [*["not-applicable"] * 2, "ok"]
    arrays = {name: small().read(name) for name in ("vertices", "faces", "u")}
    own = curvbench.Dataset.from_arrays(tmp_path / "d", **arrays, dt=1)
    assert "no recipe" in evaluate(Triples, data=own, probes="rollout").probes["rollout"]["message"]


def test_a_saved_run_is_probed_without_retraining(small, cli, tmp_path):
    data = small("sphere")
    at_once = evaluate("resnet", data=data, epochs=2, probes=["rigid", "frequency"])
    assert at_once.probes["rigid"]["paper_l2"] != pytest.approx(at_once.metrics["paper_l2"])
    first = evaluate("resnet", data=data, epochs=2, out="runs")
    for probe in ("rigid", "frequency"):
        assert f"{probe}: paper_l2" in cli("evaluate", "--from", "runs", "--probe", probe).out
    updated = curvbench.Result.load(tmp_path / "runs" / f"{first.stem}.json")
    assert updated == replace(first, probes=at_once.probes)
    with pytest.raises(CurvbenchError, match="keeps its settings"):
        evaluate(from_run="runs", epochs=3)


def test_training_pays_only_when_it_is_faster_and_as_accurate():
    assert break_even(60, 0.007, True) == 8572
    assert break_even(60, 0.007, False) == break_even(60, -0.007, True) == "never"


@pytest.mark.slow
def test_noise_teaches_a_network_to_damp_its_own_errors(small, tmp_path):
    data = small("sphere", resolution=2)
    inputs = data.samples("test").batch(0).inputs
    kick = 1e-3 * np.random.default_rng(0).normal(size=inputs.fields["u"].shape)
    kicked = replace(inputs, fields={**inputs.fields, "u": inputs.fields["u"] + kick})

    def gain(noise):
        out = tmp_path / str(noise)
        model = "examples/my_model.py:MyModel"
        evaluate(model, data=data, noise=noise, lr=0.05, out=out)
        predictor = SavedRun.open(out, model).predictor(data)
        return np.linalg.norm(predictor.predict(kicked) - predictor.predict(inputs))

    assert gain(5) < 0.7 * gain(0)


def test_a_rollout_has_any_length(small):
    data, probes = small("sphere"), ["rollout", "rollout:3", "rollout:70"]
    run = evaluate("fem", data=data, model_args={"theta": 1, "mass": "lumped"}, probes=probes)
    usual, short, long = (run.probes[name]["rel_l2"] for name in probes)
    assert (len(usual), len(short), len(long)) == (50, 3, 70)
    np.testing.assert_allclose([usual[:3], long[:3]], [short, short], rtol=1e-4)
    np.testing.assert_allclose(long[:50], usual, rtol=1e-4)
    assert "--probe rollout:3 --probe rollout:70" in command(run)
    for faulty in "rollout:0", "rollout:ten", "rollout:1000000":
        with pytest.raises(CurvbenchError, match="length must be a whole number"):
            evaluate("fem", data=data, probes=faulty)


def test_stored_trajectories_are_cut_short_but_not_prolonged(tmp_path):
    data = Dataset.from_samples(
        tmp_path / "d", (part(i, 5, 1) for i in range(4)), INPUTS, TARGETS, 0.1
    )
    probes = evaluate("persistence", data=data, probes=["rollout:2", "rollout:5"]).probes
    assert len(probes["rollout:2"]["field_l2"]) == 2
    assert "have 4 steps" in probes["rollout:5"]["message"]


BARKLEY = {"surface": "blobs", "pde": "barkley", "resolution": 300, "refinements": 2}
POSED = {"height": "0", "resolution": 9, "initial": "q*cos(x)", "params": {"q": (1, 2)}}


@pytest.mark.filterwarnings("ignore:The solution is under-resolved")
@pytest.mark.parametrize(
    "problem",
    [pytest.param(BARKLEY | {"pde_args": {"diffusivity": 0.05}}, marks=pytest.mark.slow), POSED],
)
def test_truth_is_simulated_further_for_a_longer_rollout(tmp_path, problem):
    asked = problem | {"dt": 0.05, "trajectories": 3}
    short, long = (curvbench.generate(tmp_path / f"{n}", steps=n, **asked) for n in (1, 2))
    further, stored = (
        evaluate("persistence", data=data, probes=name).probes[name]["field_l2"]
        for data, name in [(short, "rollout:2"), (long, "rollout")]
    )
    assert further == pytest.approx(stored)
