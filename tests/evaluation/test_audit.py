"""`curvbench verify` on results."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from curvbench import CurvbenchError, Result, evaluate, verify

ROOT = Path(__file__).parents[2]
OWN = f"{ROOT}/examples/my_model.py:MyModel"


@pytest.fixture(scope="module")
def honest(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    data = shutil.copytree(small().path, folder / "data.zarr")
    for model in ("fem", "resnet", OWN):
        evaluate(model, data=data, budget="smoke", out=folder / "runs")
    return folder


@pytest.fixture
def runs(honest, tmp_path):
    return shutil.copytree(honest, tmp_path / "copy") / "runs"


def found(report, status):
    return {check.name: check.detail for check in report.checks if check.status == status}


def result_of(runs, model):
    return Result.load(*runs.glob(f"*--{model}--*.json"))


def test_honest_results_pass_and_own_code_runs_only_if_it_is_named(runs, cli):
    report = verify(runs)
    assert report.ok
    assert found(report, "ok")["reproduction"].startswith("2 of 3")
    assert "MyModel" in found(report, "not checked")["reproduction"]
    outcome = cli("verify", runs, "--model", OWN, "--json")
    assert outcome.code == 0
    assert json.loads(outcome.out)["checks"][-1]["detail"].startswith("3 of 3")


def test_a_run_without_a_score_does_not_count_as_one_that_was_not_reproduced(runs):
    refused = evaluate("fno", data=runs.parent / "data.zarr", budget="smoke", out=runs)
    assert refused.status == "not-applicable"
    passed = found(verify(runs, model=OWN), "ok")
    assert (passed["format"][:6], passed["reproduction"][:6]) == ("4 of 4", "3 of 3")


def test_the_published_results_pass():
    report = verify(ROOT / "results", quick=True)
    assert {check.name for check in report.checks if check.status != "ok"} == {
        "truth",
        "reproduction",
    }
    assert report.ok


def test_the_first_releases_results_pass():
    (file,) = (ROOT / "tests/fixtures/v1/runs").glob("*--gcn--*.json")
    assert "reproduction" in found(verify(file), "ok")


def scaled(run, error=1.0, reference=1.0):
    """A paper_l2 that follows from its samples."""
    terms = [[a * error, b * reference] for a, b in run.samples["paper_l2"]]
    metrics = run.metrics | {"paper_l2": run.metrics["paper_l2"] * error / reference}
    return replace(run, metrics=metrics, samples=run.samples | {"paper_l2": terms})


@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("scores", lambda run: replace(run, metrics=run.metrics | {"paper_l2": 0.1})),
        ("scores", lambda run: replace(run, samples={})),
        ("reproduction", lambda run: scaled(run, error=0.9)),
        ("truth", lambda run: scaled(run, reference=1.1)),
        ("identity", lambda run: replace(run, seed=7)),
        ("task", lambda run: replace(run, task="wrinkle/heat")),
        ("budget", lambda run: replace(run, settings=run.settings | {"epochs": 300})),
        ("budget", lambda run: replace(run, budget_class=None)),
        ("format", lambda run: replace(run, settings=run.settings | {"batch_size": "x"})),
        ("outcome", lambda run: replace(run, status="failed")),
        ("format", lambda run: replace(run, probes={"rollout": {"status": "ok"}})),
    ],
)
def test_each_fault_is_named_with_its_file(runs, check, change):
    run = result_of(runs, "resnet")
    change(run).write(run.file)
    assert found(verify(run.file, quick=check == "task"), "failed")[check].startswith(run.file.name)


def test_what_is_missing_is_not_checked_and_what_is_damaged_fails(runs, cli):
    (weights := runs / result_of(runs, "resnet").weights).write_bytes(b"cut")
    (runs / "cut.json").write_text('{"format_version": 1')
    outcome = cli("verify", runs)
    assert outcome.code == 1
    assert "format: cut.json: it is damaged" in outcome.err
    assert "Cannot load resnet's weights" in outcome.err
    weights.unlink()
    (runs / "cut.json").unlink()
    assert "weights are not beside" in cli("verify", runs).out
    shutil.rmtree(runs.parent / "data.zarr")
    assert "not at hand" in found(report := verify(runs), "not checked")["truth"]
    assert report.ok


def test_a_folder_that_lacks_the_results_own_files_is_told_so(runs):
    for file in runs.glob("*.json"):
        file.unlink()
    with pytest.raises(CurvbenchError, match=r"holds no result's \.json"):
        verify(runs)


def test_a_dataset_takes_no_options_for_results(small):
    with pytest.raises(CurvbenchError, match="are for results"):
        verify(small(), quick=True)
