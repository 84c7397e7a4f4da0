"""Networks trained elsewhere, less training data, and weights on other data."""

import shlex
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import curvbench
from curvbench import CurvbenchError, Dataset, Result, evaluate
from curvbench.evaluation.saved import SavedRun
from curvbench.leaderboard.commands import caveats, command
from curvbench.leaderboard.overall import suite_rankings
from curvbench.leaderboard.ranking import rank
from curvbench.training.subsets import with_train_size

TINY = {"model_args": {"width": 8, "layers": 1}, "epochs": 2}


def perceptron(seed=0, width=4):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, width), nn.Tanh(), nn.Dropout(), nn.Linear(width, 1))


def tables(runs):
    return {
        t.budget_class: sorted((row.label, len(row.runs)) for row in t.rows) for t in rank(runs)
    }


def test_a_trained_network_is_scored_and_probed_as_it_is(small, tmp_path):
    network, test = perceptron().double(), curvbench.TorchDataset(small(), "test")
    run = evaluate(network, data=small(), probes=["rigid", "cost"], name="mine", out=tmp_path)
    assert (network.training, network[0].weight.dtype) == (True, torch.float64)
    own = test.score(torch.stack([network.eval()(item["x"].double()) for item in test]))
    assert run.metrics == pytest.approx(own, rel=1e-5)
    assert run.probes["rigid"]["paper_l2"] == pytest.approx(own["paper_l2"], rel=1e-5)
    assert (run.history, run.cost["training_seconds"]) == (None, None)
    assert "Trained elsewhere" in caveats([run])[0]
    # The saved weights count, and not those that the network has by then.
    again = evaluate(perceptron(1), from_run=run, probes="curvature")
    assert again.probes["curvature"]["status"] == "ok"


def test_trained_networks_rank_apart_and_only_seeds_are_averaged(small):
    def run(seed, **options):
        return evaluate(perceptron(seed, **options), data=small(), seed=seed, name="mine")

    budgeted = evaluate("resnet", data=small(), budget="smoke")
    assert tables([budgeted, run(0), run(1)]) == {
        "smoke": [("resnet", 1)],
        "unknown, trained elsewhere": [("mine (trained elsewhere)", 2)],
    }
    same_seed = evaluate(perceptron(1), data=small(), name="mine")
    for other in same_seed, run(1, width=5):
        (rows,) = tables([run(0), other]).values()
        assert [seeds for _, seeds in set(rows)] == [1, 1]


def test_a_trained_network_takes_training_options_only_to_be_fine_tuned(small):
    with pytest.raises(CurvbenchError, match=r"takes no --epochs\. Add --fine-tune"):
        evaluate(perceptron(), data=small(), epochs=2)
    with pytest.raises(CurvbenchError, match=r"\(2, 144, 3\)"):
        evaluate(nn.Linear(2, 1), data=small())
    before = evaluate(perceptron(), data=small())
    same, after = (
        evaluate(perceptron(), data=small(), fine_tune=True, lr=lr, epochs=3)
        for lr in (1e-12, 0.05)
    )
    assert after.metrics["paper_l2"] < 0.8 * before.metrics["paper_l2"]
    assert same.metrics == pytest.approx(before.metrics, rel=1e-5)
    assert after.division == "cpu, epochs 3, pretrained elsewhere"


@pytest.mark.parametrize(("model", "options"), [("resnet", TINY), ("linear", {})])
def test_a_train_size_is_a_dataset_without_the_other_trajectories(small, tmp_path, model, options):
    data = small()
    kept = np.flatnonzero(with_train_size(data, 9).split >= 0)
    assert np.bincount(data.split[kept]).tolist() == [9, *np.bincount(data.split)[1:]]
    assert set(np.flatnonzero(with_train_size(data, 4).split >= 0)) < set(kept)
    home, fields = data.domains[0], {name: data.read(name)[kept] for name in "uf"}
    shape = {"vertices": home.mesh.vertices, "faces": home.mesh.faces, "dirichlet": home.dirichlet}
    cut = Dataset.from_arrays(
        tmp_path / "cut", **shape, **fields, dt=data.header.dt, split=data.split[kept]
    )
    run = evaluate(model, data=data, train_size=9, out=tmp_path, **options)
    assert run.metrics == pytest.approx(evaluate(model, data=cut, **options).metrics, rel=1e-4)
    assert (run.settings["train_size"], run.fingerprint) == (9, data.header.fingerprint)
    assert evaluate(from_run=run, probes="rigid").probes["rigid"]["status"] == "ok"
    with pytest.raises(CurvbenchError, match="more than the 22 training"):
        evaluate(model, data=data, train_size=23)


def test_a_sweep_over_sizes_has_a_table_for_each(small, cli, tmp_path):
    flags = "--tasks", small().path, "--budget", "smoke"
    assert cli("sweep", "--models", "fem,resnet,linear", *flags, "--train-size", "8,16").code == 0
    runs = list(map(Result.load, tmp_path.glob("runs/*.json")))
    rows = [("fem", 1), ("linear", 1), ("resnet", 1)]
    assert tables(runs) == {"smoke, train size 8": rows, "smoke, train size 16": rows}
    assert sum("--train-size 8" in command(run) for run in runs) == 2
    runs = [run for run in runs if run.model != "linear"] + [evaluate("linear", data=small())]
    assert ("linear (all the data)", 1) in tables(runs)["smoke, train size 8"]


@pytest.fixture(scope="module")
def pretrained(small, tmp_path_factory):
    out = tmp_path_factory.mktemp("pretrained")
    return [evaluate("gat", data=small(), out=out, seed=seed, epochs=2) for seed in (3, 4)]


@pytest.mark.slow
def test_weights_on_a_finer_mesh_score_as_the_probe_does(small, pretrained, tmp_path):
    finer = evaluate(from_run=pretrained[0], probes="resolution").probes["resolution"]["finer"]
    other = small(resolution=round(finer["vertices"] ** 0.5))
    runs = [evaluate(weights=run, data=other, out=tmp_path) for run in pretrained]
    assert runs[0].metrics["paper_l2"] == pytest.approx(finer["paper_l2"], rel=1e-5)
    where = f"trained on {small().header.name}"
    assert tables(runs) == {f"cpu, epochs 2, {where}": [(f"gat ({where})", 2)]}
    assert evaluate(from_run=runs[0], probes="rigid").probes["rigid"]["status"] == "ok"


def test_fine_tuning_starts_from_the_weights_in_the_new_units(small, pretrained, tmp_path):
    """The sphere has no boundary, so the network has one channel more than these data."""
    source, sphere = pretrained[0], small("sphere")
    tuned = partial(evaluate, weights=source, data=sphere, fine_tune=True, out=tmp_path)
    run, fresh = tuned(epochs=1, lr=1e-12), evaluate("gat", data=sphere, epochs=1, out=tmp_path)
    before, after, units = (load_file(r.file.with_name(r.weights)) for r in (source, run, fresh))
    for key in before:
        if key.startswith("network."):
            torch.testing.assert_close(after[key], before[key])
    assert after["scaling.change_scale"] == units["scaling.change_scale"]
    # Its time step is another, so even untrained it works in the new units.
    assert evaluate(weights=source, data=sphere).metrics == pytest.approx(run.metrics, rel=1e-5)
    assert run.cost["training_seconds"] > source.cost["training_seconds"]
    assert run.division == f"cpu, epochs 1, pretrained on {source.task} (cpu, epochs 2)"
    assert tuned(epochs=3, lr=1e-3).metrics["paper_l2"] < run.metrics["paper_l2"]
    SavedRun.open(run).predictor(sphere)


@pytest.mark.parametrize(
    "more",
    [[], pytest.param(["--fine-tune", "--train-size", 5, "--epochs", 1], marks=pytest.mark.slow)],
)
def test_a_sweep_transfers_each_seed_and_the_command_repeats_it(small, pretrained, cli, more):
    files = ",".join(str(run.file) for run in pretrained)
    flags = "--tasks", small("sphere").path, "--out", "some/runs"
    assert cli("sweep", "--weights", files, *flags, *more).code == 0
    (table,) = curvbench.write_leaderboard("some", "site")
    (row,) = table.rows
    assert [run.seed for run in row.runs] == [3, 4]
    words = shlex.split(command(first := row.runs[0]))
    assert cli(*words[words.index("curvbench") + 1 :]).code == 0
    assert Result.load(f"runs/{first.stem}.json").metrics == pytest.approx(first.metrics, rel=1e-6)


def test_weights_that_do_not_fit(small, pretrained, tmp_path):
    source = pretrained[0]
    run = evaluate(weights=source, data=small("wrinkle", "wave"))
    assert (run.status, "2 frames of u" in run.message) == ("not-applicable", True)
    tied = evaluate("deeponet", data=small(), budget="smoke", out=tmp_path)
    assert "tied to the mesh" in evaluate(weights=tied, data=small("torus")).message
    for options, cause in [
        ({"weights": source, "lr": 0.1}, "Add --fine-tune"),
        ({"model": "gat", "fine_tune": True}, "needs --weights"),
        ({"model": "gcn", "weights": source}, "not of gcn"),
        ({"weights": evaluate("fem", data=small(), out=tmp_path)}, "no network"),
    ]:
        with pytest.raises(CurvbenchError, match=cause):
            evaluate(data=small(), **options)


def test_a_name_is_final_and_makes_one_model_of_many_tunings(small, tmp_path):
    def runs(data, name="Ours", **options):
        asked = {"models": "resnet", "tasks": data, "budget": "smoke", "name": name}
        return curvbench.sweep(tmp_path, **asked, **options)

    def standings(results):
        (ranking,) = suite_rankings(rank(results))
        return {s.label: s.finished for s in ranking.standings if s.rank}

    for name in "Ours", "resnet":
        both = runs(small(), name, lr=0.01) + runs(small("sphere"), name, model_args={"width": 4})
        assert [[row.label for row in table.rows] for table in rank(both)] == [[name], [name]]
        assert standings(both) == {name: 2}
        assert f"--name {name} " in command(both[0])
    rivals = runs([small(), small("sphere")], model_args={"width": [4, 5]})
    assert standings(rivals) == {"Ours (width=4)": 2, "Ours (width=5)": 2}
    with pytest.raises(CurvbenchError, match="--name names one model"):
        curvbench.sweep(tmp_path, models=["fem", "resnet"], tasks=small(), name="Ours")
