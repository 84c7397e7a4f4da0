import pytest

from curvbench.datasets.protocols import ONE_STEP_METRICS
from curvbench.leaderboard.ranking import rank
from curvbench.leaderboard.text import figure, spans
from tests.leaderboard.fabricated import CPU, GPU, run


def summary(table):
    return [(x["#"], x["model"], x["paper_l2"]) for x in map(table.texts, table.rows)]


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


@pytest.mark.parametrize(("other", "text"), [(2 + 1e-12, "2.00 ± 0"), (2.001, "2.00 ± 0.00071")])
def test_round_off_is_no_spread(other, text):
    (table,) = rank([run("a", 2.0), run("a", other, seed=1)])
    assert summary(table) == [("1", "a", text)]


def test_other_data_and_budgets_rank_apart_with_fem_in_view():
    runs = [run("net", 1.0), run("long", 0.1, division="cpu, epochs 99")]
    runs += [run("fem", 0.5, division=None), run("elsewhere", 0.2, fingerprint="xyz")]
    tables = rank(runs)
    models = sorted([row.label for row in table.rows] for table in tables)
    assert models == [["elsewhere"], ["fem", "net"], ["long", "fem"]]
    assert len({table.title for table in tables}) == 3


def test_other_settings_make_other_rows():
    runs = [run("net", w, settings={"lr": 0.1, "model_args": {"width": w}}) for w in (8, 9)]
    (table,) = rank([*runs, run("mine", 10, self_reported=True)])
    labels = ["net (width=8)", "net (width=9)", "mine (self-reported)"]
    assert [row.label for row in table.rows] == labels


def test_a_model_that_is_merely_named_fem_is_no_reference():
    (table,) = rank([run("fem", 1.0, settings={"model": "mine.py:Net"}), run("linear", 2.0)])
    assert table.absent == ["persistence", "fem", "meshfree"]


def test_flat_data_rank_by_their_own_metric_even_after_a_run_without_scores():
    def flat(model, weighted, unweighted):
        metrics = dict.fromkeys(ONE_STEP_METRICS, weighted) | {"unweighted_l2": unweighted}
        return run(model, None, metrics=metrics)

    (table,) = rank([run("fem", None, status="not-applicable"), flat("a", 1, 4), flat("b", 2, 3)])
    assert [row.label for row in table.rows] == ["b", "a", "fem"]


def test_times_come_from_the_machine_of_the_lowest_seed():
    seconds = {2: (30, CPU), 1: (1, GPU), 0: (10, CPU)}
    runs = [
        run("a", 1.0, seed=seed, cost={"training_seconds": time}, hardware=hardware)
        for seed, (time, hardware) in seconds.items()
    ]
    runs.append(run("b", 2.0, cost={"training_seconds": 2}, hardware=CPU | {"threads": 8}))
    (table,) = rank(runs)
    a, b = map(table.texts, table.rows)
    assert (a["fit s"], b["fit s"]) == ("20", "2")
    assert a["machine"] != b["machine"]
    assert table.machines["Slow with 2 cores"] == a["machine"]


@pytest.mark.parametrize(
    ("value", "text"),
    [(6.0998, "6.10"), (99.96, "100"), (12345.6, "12,300"), (1.234e-7, "1.23e-07"), (0, "0")],
)
def test_figures_have_three_digits(value, text):
    assert figure(value) == text


def test_ranks_are_listed_as_spans():
    assert spans([5, 1, 3, 4, 4, 9]) == "1, 3–5, 9"


def test_a_models_path_may_be_spelt_in_any_way():
    runs = [
        run("Mine", 1.0, seed=seed, settings={"model": f"{path}:Mine", "source": "digest"})
        for seed, path in enumerate(["mine.py", "./mine.py"])
    ]
    (table,) = rank(runs)
    assert [len(row.runs) for row in table.rows] == [2]


def test_a_solver_that_no_budget_binds_says_so():
    (table,) = rank([run("fem", 1.0, division=None), run("Mine", 2.0, division=None)])
    assert [row.label for row in table.rows] == ["fem", "Mine (no budget)"]
