"""A result's file: its types, and the formats of earlier releases."""

import json
from pathlib import Path

import pytest

import curvbench
from curvbench import CurvbenchError, Result
from curvbench.evaluation.results.budget_class import BudgetClass
from curvbench.evaluation.results.upgrades import class_named
from tests.leaderboard.fabricated import complete

ROOT = Path(__file__).parents[2]
SMALL = BudgetClass("cpu", {"epochs": 2}, over=100_000, trained=("on a, b",))


def test_every_stored_result_opens_whole_under_its_name():
    files = [*ROOT.glob("tests/fixtures/**/*--*.json"), *sorted(ROOT.glob("results/*.json"))[::7]]
    for file in files:
        stored, run = json.loads(file.read_bytes()), Result.load(file)
        written = json.loads(run.to_json()) | {"format_version": stored["format_version"]}
        assert json.dumps({key: written[key] for key in stored}) == json.dumps(stored)
        assert run.stem == file.stem
    assert {json.loads(file.read_bytes())["format_version"] for file in files} == {1, 2}


def test_the_results_of_format_2_still_give_their_scores():
    report = curvbench.verify(ROOT / "tests/fixtures/results-2")
    assert (report.ok, report.checks[-1].detail[:6]) == (True, "2 of 2")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            "cpu, batch size 3, literature",
            BudgetClass("cpu", {"batch_size": 3, "literature": True}),
        ),
        ("cpu, epochs 2, over 100,000 parameters, trained on a, b", SMALL),
        (
            "unknown, trained elsewhere, trained on x",
            BudgetClass("unknown", trained=("elsewhere", "on x")),
        ),
        (
            "smoke, pretrained on x (cpu, epochs 2, over 100,000 parameters, trained on a, b)",
            BudgetClass("smoke", pretrained="on x", pretraining=SMALL),
        ),
    ],
)
def test_format_1s_words_become_a_budget_class_of_the_same_name(words, expected, tmp_path):
    assert (class_named(words), expected.name) == (expected, words)
    run = complete("a", 1.0, division=words)
    assert Result.load(run.save(tmp_path)) == run


def test_the_protocol_is_the_stored_one_whatever_the_metrics_are_called(tmp_path):
    entries = json.loads(complete("a", 1.0).to_json())
    entries["metrics"]["unweighted_l2"] = 5.0
    (tmp_path / "r.json").write_text(json.dumps(entries))
    assert Result.load(tmp_path / "r.json").ranked_by == "paper_l2"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": "0"}, "its 'seed' is malformed: it should be a valid integer"),
        (
            {"cost": {"parameters": -1}},
            "its 'cost' is malformed at parameters: it should be greater",
        ),
        ({"probes": {"rigid": {"status": "ok"}}}, "at rigid.paper_l2: it is missing"),
        ({"budget_class": {"budget": 3}}, "its 'budget_class' is malformed at budget"),
        ({"protocol": "flat"}, "at resolution.coarser.unweighted_l2"),
        ({"metrics": {}}, "a finished run has no scores"),
        ({"format_version": 3}, "Upgrade curvbench"),
    ],
)
def test_a_fault_is_named_by_its_place(change, cause, tmp_path):
    (tmp_path / "r.json").write_text(json.dumps(json.loads(complete("a", 1.0).to_json()) | change))
    with pytest.raises(CurvbenchError, match=cause):
        Result.load(tmp_path / "r.json")
