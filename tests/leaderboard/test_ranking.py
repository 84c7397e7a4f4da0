import re
from dataclasses import replace

import pytest

from curvbench import CurvbenchError, CurvbenchWarning, Result, write_leaderboard
from curvbench.evaluation.metrics import METRICS
from curvbench.leaderboard.ranking import rank


def run(model, error, **changes):
    plain = Result(
        model=model,
        task="torus/heat",
        seed=0,
        budget="cpu",
        status="ok",
        fingerprint="abc",
        settings={},
        division="cpu",
        metrics=dict.fromkeys(METRICS, error),
    )
    return replace(plain, **changes)


def summary(table):
    return [(cells[0], cells[1], cells[4]) for cells in table.cells()]


def test_seeds_are_averaged_and_a_failed_one_is_not_hidden():
    runs = [run("a", 1.0), run("a", 3.0, seed=1), run("b", 1.5), run("c", 0.1)]
    runs += [run("c", None, seed=1, status="diverged"), run("d", None, status="not-applicable")]
    (table,) = rank(runs)
    assert summary(table) == [
        ("1", "b", "1.5"),
        ("2", "a", "2 ± 1.4"),
        ("", "c", "diverged (1 of 2 seeds)"),
        ("", "d", "not applicable"),
    ]


def test_other_data_and_budgets_rank_apart_with_fem_in_view():
    runs = [run("net", 1.0), run("long", 0.1, division="cpu, epochs 99")]
    runs += [run("fem", 0.5, division=None), run("elsewhere", 0.2, fingerprint="xyz")]
    models = sorted([row.label for row in table.rows] for table in rank(runs))
    assert models == [["elsewhere"], ["fem", "net"], ["long", "fem"]]


def test_other_settings_make_other_rows():
    runs = [run("net", w, settings={"lr": 0.1, "model_args": {"width": w}}) for w in (8, 9)]
    (table,) = rank([*runs, run("mine", 10, self_reported=True)])
    labels = ["net (width=8)", "net (width=9)", "mine (self-reported)"]
    assert [row.label for row in table.rows] == labels


def test_the_page_stands_alone_and_names_stay_text(tmp_path, cli):
    name = "<b>[bold]{{ 7*7 }}/../x"
    run(name, 1.0).save(tmp_path / "runs")
    outcome = cli("leaderboard", "runs", "--out", "site")
    assert name in outcome.out
    page = (tmp_path / "site" / "index.html").read_text()
    assert "&lt;b&gt;[bold]{{ 7*7 }}" in page
    assert not re.search(r"<b>|https?:|src=", page)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:50],
        lambda text: "[]",
        lambda text: text.replace('"format_version": 1', '"format_version": 2'),
        lambda text: text.replace('"paper_l2": 2.0', '"paper_l2": NaN'),
        lambda text: text.replace('"paper_l2": 2.0', '"paper_l2": "good"'),
        lambda text: text.replace('"model": "bad"', '"model": 3'),
    ],
)
def test_a_damaged_result_is_named_and_skipped(tmp_path, damage):
    (tmp_path / "bad.json").write_text(damage(run("bad", 2.0).to_json()))
    with pytest.warns(CurvbenchWarning), pytest.raises(CurvbenchError, match="no results"):
        write_leaderboard(tmp_path, tmp_path / "site")
    run("good", 1.0).save(tmp_path)
    with pytest.warns(CurvbenchWarning, match="bad.json"):
        (table,) = write_leaderboard(tmp_path, tmp_path / "site")
    assert [row.label for row in table.rows] == ["good"]
