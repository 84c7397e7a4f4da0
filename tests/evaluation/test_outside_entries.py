"""Models and predictions from other frameworks: how they are ranked, and verified without them."""

import json
import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import curvbench
from curvbench import CurvbenchError, Predictor, Result, evaluate, verify, write_leaderboard
from curvbench.evaluation.results.budget_class import BudgetClass
from tests.evaluation.waves import STEPS, decaying_waves, true_frames

pytestmark = pytest.mark.filterwarnings("ignore:The predictions score")
ROOT = Path(__file__).parents[2]
TURN = 0.85 * np.array([[np.cos(0.45), np.sin(0.45)], [-np.sin(0.45), np.cos(0.45)]])
DECLARED = "steps=5e4,parameters=1200000,device-hours=3.5"


@pytest.fixture(scope="module")
def waves(tmp_path_factory):
    return decaying_waves(tmp_path_factory.mktemp("waves") / "waves.zarr", is_ragged=True)


class Turning(Predictor):
    def predict(self, inputs):
        return inputs.current @ TURN


def rolled_out(data):
    powers = [np.linalg.matrix_power(TURN, step + 1) for step in range(STEPS)]
    return [frames[0] @ powers for frames in true_frames(data)]


def about(metrics):
    return {name: x and pytest.approx(x, rel=1e-4, abs=1e-6) for name, x in metrics.items()}


def tables(folder):
    found = write_leaderboard(folder, Path(folder).parent / "site")
    return {table.budget_class: sorted(row.label for row in table.rows) for table in found}


def details(report, status):
    return {check.name: check.detail for check in report.checks if check.status == status}


def test_predictions_of_a_rollout_task_say_how_they_were_made(waves, cli):
    np.save("p.npy", np.concatenate(rolled_out(waves), axis=1))
    command = "evaluate", "--predictions", "p.npy", "--data", waves.path
    assert "Add --rollout if" in cli(*command).err
    assert "Give one" in cli(*command, "--rollout", "--from-true-frames").err
    assert not Path("runs").exists()
    scores = json.loads(cli(*command, "--rollout", "--json").out)["metrics"]
    assert scores == about(evaluate(Turning, data=waves).metrics)
    with pytest.raises(CurvbenchError, match="describes --predictions"):
        evaluate(Turning, data=waves, from_true_frames=True)


def test_one_step_predictions_stand_beside_no_rollout(waves, tmp_path):
    asked = {"data": waves, "out": tmp_path / "runs"}
    previous = [frames[:-1] for frames in true_frames(waves)]
    with pytest.raises(CurvbenchError, match="are no rollout"):
        evaluate(predictions=previous, rollout=True, **asked)
    easy = evaluate(predictions=previous, from_true_frames=True, name="easy", **asked)
    still = [np.repeat(frames[:1], STEPS, axis=0) for frames in true_frames(waves)]
    honest = evaluate(predictions=still, rollout=True, name="still", **asked)
    assert easy.score < honest.score == pytest.approx(evaluate("persistence", **asked).score)
    assert tables(asked["out"]) == {
        "unknown, trained elsewhere": ["persistence", "still (self-reported)"],
        "unknown, trained elsewhere, from true frames": ["easy (self-reported)"],
    }
    replace(easy, from_true_frames=False, budget_class=BudgetClass("cpu")).write(easy.file)
    failed = details(verify(easy.file), "failed")
    assert "are no rollout" in failed["reproduction"]
    assert "was trained elsewhere" in failed["budget"]


def test_predictions_of_format_1_stand_neither_among_rollouts_nor_in_a_budget(waves, tmp_path):
    run = evaluate(predictions=rolled_out(waves), rollout=True, data=waves, epochs=7)
    new = ("protocol", "split", "from_true_frames", "budget_class", "declared", "predictions")
    entries = {key: x for key, x in json.loads(run.to_json()).items() if key not in new}
    entries |= {"format_version": 1, "division": "cpu, epochs 7"}
    (tmp_path / "old.json").write_text(json.dumps(entries))
    old = Result.load(tmp_path / "old.json")
    assert old.division == "unknown, epochs 7, trained elsewhere, perhaps from true frames"
    assert (old.stem, old.metrics) == (run.stem, run.metrics)


def test_no_training_option_passes_for_one_of_predictions(waves):
    with pytest.warns(curvbench.CurvbenchWarning, match="without --ema"):
        evaluate(predictions=rolled_out(waves), rollout=True, data=waves, ema=0.9)


def test_predictions_by_name_are_relative_to_the_change_too(small):
    still = small().read("u")[24:, 0]
    assert curvbench.score_predictions({"u": still}, small())["paper_l2"] == pytest.approx(100)


class Fitting(Turning):
    def fit(self, problem, train):
        next(train.batches(1))


class Loading(Turning):
    def __init__(self, file):
        np.load(file)


@pytest.mark.slow
def test_unknown_training_stands_in_no_budgets_table_and_declared_training_is_shown(
    waves, tmp_path
):
    asked = {"data": waves, "out": tmp_path / "runs"}
    np.save(tmp_path / "w.npy", TURN)
    weights = np.ones(200)

    class Holding(Turning):
        def predict(self, inputs):
            return super().predict(inputs) * weights.mean()

    evaluate(Turning, **asked)
    evaluate(Fitting, **asked)
    evaluate(Holding, **asked)
    evaluate(Holding, name="Solver", declare={"steps": 0}, **asked)
    evaluate(Loading, model_args={"file": str(tmp_path / "w.npy")}, name="Loads", **asked)
    evaluate(predictions=rolled_out(waves), rollout=True, budget="smoke", name="File", **asked)
    evaluate(Turning, name="Big", declare=DECLARED, **asked)
    evaluate("resnet", budget="smoke", lr=0.01, **asked)
    solvers = ["Solver (declared 0 steps, no budget)", "Turning (no budget)"]
    shown = "Big (declared 50,000 steps, 1,200,000 parameters, 3.5 device-hours)"
    assert tables(asked["out"]) == {
        "smoke": [*solvers, "resnet (lr=0.01)"],
        "unknown, trained elsewhere": [
            "File (self-reported)",
            "Fitting",
            "Holding",
            "Loads",
            *solvers,
        ],
        "declared, trained elsewhere": [shown, *solvers],
    }


class FromText(Turning):
    def __init__(self):
        self.weights = json.loads(Path("weights.json").read_text())


class InTorch(Turning):
    def fit(self, problem, train):
        self.layer = torch.nn.Linear(2, 2)


class Importing(Turning):
    def fit(self, problem, train):
        import torch.jit  # noqa: F401


@pytest.mark.parametrize(
    ("model", "declare", "budget", "is_timed"),
    [
        (Turning, None, None, True),
        (Turning, "device-hours=40", "declared", False),
        (Turning, "steps=0,parameters=90000", "declared", False),
        (FromText, None, "unknown", False),
        (InTorch, None, "unknown", False),
        (Importing, None, "unknown", False),
        (InTorch, "steps=0", None, True),
        (Fitting, "steps=0", "declared", True),
    ],
)
def test_training_of_any_kind_keeps_a_predictor_from_the_budgets(
    model, declare, budget, is_timed, waves, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("weights.json").write_text(json.dumps(np.sin(np.arange(200)).tolist()))
    run = evaluate(model, data=waves, declare=declare)
    assert run.division == (budget and f"{budget}, trained elsewhere")
    assert (run.cost["training_seconds"] is not None) == is_timed
    assert (run.cost["parameters"] == 0) == is_timed


def test_verify_sees_an_entry_that_was_moved_into_a_budget(waves, tmp_path):
    asked = {"data": waves, "out": tmp_path}
    cpu, file = BudgetClass("cpu"), evaluate(predictions=rolled_out(waves), rollout=True, **asked)
    for edited in (
        replace(evaluate(Turning, declare=DECLARED, **asked), budget_class=None),
        replace(evaluate(Fitting, **asked), budget_class=cpu),
        replace(file, self_reported=False, budget_class=None),
    ):
        assert verify(edited.file, quick=True).ok
        assert "budget" in details(verify(edited.write(edited.file), quick=True), "failed")


def test_weights_that_a_callback_saved_count_for_whoever_loads_them(small, tmp_path):
    file, asked = tmp_path / "w.npy", {"data": small(), "budget": "smoke"}

    def warm(in_channels, out_channels):
        np.load(file)
        return torch.nn.Linear(in_channels, out_channels)

    def cold(in_channels, out_channels):
        return torch.nn.Linear(in_channels, out_channels)

    def keep(now):
        np.save(file, now.weights[min(now.weights)].numpy())

    assert evaluate(cold, callbacks=keep, **asked).division == "smoke"
    assert evaluate(warm, **asked).division == "smoke, pretrained elsewhere"
    assert evaluate(cold, callbacks=lambda now: np.load(file), **asked).division == "smoke"


@pytest.mark.parametrize("name", ["torch/hub/checkpoints/w.pt", "x/hub/models--a--b/blobs/12ab"])
def test_a_network_from_a_hub_is_pretrained(name, small, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (file := tmp_path / ".cache" / name).parent.mkdir(parents=True)

    def downloading(in_channels, out_channels):
        if not file.exists():
            file.write_text("{}")
        file.read_text()
        return torch.nn.Linear(in_channels, out_channels)

    runs = [evaluate(downloading, data=small(), budget="smoke", seed=seed) for seed in (0, 1)]
    assert {run.division for run in runs} == {"smoke, pretrained elsewhere"}
    assert runs[0].settings == runs[1].settings


def test_a_cache_that_one_seed_filled_is_no_pretraining_of_the_next(small):
    cache = {}

    def caching(in_channels, out_channels):
        cache.setdefault("modes", np.ones(1000))
        return torch.nn.Linear(in_channels, out_channels)

    runs = [evaluate(caching, data=small(), budget="smoke", seed=seed) for seed in (0, 1)]
    assert [run.division for run in runs] == ["smoke", "smoke"]


def test_a_copied_run_still_names_the_files_that_it_read(waves, tmp_path):
    np.save(file := tmp_path / "w.npy", TURN)
    run = evaluate(Loading, model_args={"file": str(file)}, data=waves, out=tmp_path / "a")
    copy = evaluate(Loading, from_run=run, out=tmp_path / "b/c")
    assert [(copy.file.parent / name).resolve() for name in copy.opened] == [file]


def test_a_predictor_that_finds_its_earlier_training_has_learnt_too(waves, tmp_path):
    class Resuming(Turning):
        def fit(self, problem, train):
            if (file := tmp_path / "learnt.npy").exists():
                np.load(file)
            else:
                np.save(file, next(train.batches(1)).truth)

    runs = [evaluate(Resuming, data=waves, seed=seed) for seed in (0, 1)]
    assert {run.division for run in runs} == {"unknown, trained elsewhere"}


def test_a_network_that_loads_weights_is_pretrained(small, tmp_path):
    torch.save(torch.nn.Linear(3, 1).state_dict(), file := tmp_path / "w.pt")

    def warm(in_channels, out_channels):
        (network := torch.nn.Linear(in_channels, out_channels)).load_state_dict(torch.load(file))
        return network

    assert evaluate(warm, data=small(), budget="smoke").division == "smoke, pretrained elsewhere"
    trained = evaluate(warm(3, 1), data=small(), declare="steps=10")
    assert trained.division == "declared, trained elsewhere"


@pytest.mark.parametrize(
    ("model", "text", "cause"),
    [
        (Turning, "step=3", "Did you mean 'steps'"),
        (Turning, "steps=2.5", "steps must be a whole number"),
        (Turning, "device-hours=-1", "device-hours must be a number from 0"),
        (Turning, "device-hours=nan", "device-hours must be a number"),
        (Turning, "steps", "steps=N"),
        (Turning, "", "steps=N"),
        ("gat", "steps=3", "is recorded here"),
    ],
)
def test_a_faulty_declaration_is_explained(waves, model, text, cause):
    with pytest.raises(CurvbenchError, match=cause):
        evaluate(model, data=waves, declare=text)


def test_verify_scores_an_entry_without_its_model_and_says_what_it_lacks(waves, tmp_path):
    run = evaluate(Fitting, data=waves, out=tmp_path)
    report = verify(tmp_path)
    assert "--keep-predictions" in details(report, "not checked")["reproduction"]
    assert "--declare" in details(report, "warning")["training"]
    kept = evaluate(Fitting, from_run=run, keep_predictions=True)
    assert replace(kept, predictions=None) == run
    assert "reproduction" in details(verify(tmp_path), "ok")
    again = curvbench.score_predictions(file := tmp_path / kept.predictions, waves)
    assert again == about(run.metrics)
    with np.load(file) as stored:
        arrays = dict(stored)
    np.savez(file, **arrays | {"u": 1.5 * arrays["u"]})
    assert "its predictions now score" in details(verify(tmp_path), "failed")["reproduction"]
    file.unlink()
    assert file.name in details(verify(tmp_path, quick=True), "failed")["files"]


@pytest.mark.parametrize("name", ["v3/cells.zarr", "v2/steady.zarr", "v1/flat-navier-stokes.zarr"])
def test_kept_predictions_of_every_kind_of_target_give_the_same_scores(name, tmp_path):
    data = ROOT / "tests/fixtures" / name
    run = evaluate(
        "resnet", data=data, budget="smoke", lr=0.01, keep_predictions=True, out=tmp_path
    )
    again = curvbench.score_predictions(tmp_path / run.predictions, data)
    assert again == about(run.metrics)


@pytest.mark.slow
def test_the_jax_example_scores_the_same_by_the_harness_and_by_its_file(
    waves, cli, monkeypatch, capsys
):
    pytest.importorskip("jax")
    shutil.copy(ROOT / "examples/jax_model.py", ".")
    monkeypatch.setattr(sys, "argv", ["", str(waves.path)])
    runpy.run_path("jax_model.py", run_name="__main__")
    common = *capsys.readouterr().out.split(), "--data", waves.path, "--json"
    ways = (
        ["--model", "jax_model.py:JaxModel", "--keep-predictions"],
        ["--predictions", "rollouts.npy", "--rollout"],
    )
    driven, own = (json.loads(cli("evaluate", *way, *common).out) for way in ways)
    assert driven["metrics"] == about(own["metrics"])
    assert driven["division"] == own["division"] == "declared, trained elsewhere"
    assert own["metrics"]["field_l2"] < evaluate("persistence", data=waves).score / 10
    Path("jax_model.py").unlink()
    assert details(verify("runs"), "ok")["reproduction"].startswith("2 of 2")
