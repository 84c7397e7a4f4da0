"""One time for each model, however many machines and probes timed it."""

import pytest

from curvbench.leaderboard.ranking import rank
from tests.leaderboard.fabricated import CPU, SECONDS, complete, ladder, raced, save


def texts(runs, *headings):
    (table,) = rank(runs)
    return {row.label: tuple(table.texts(row)[x] for x in headings) for row in table.rows}


def test_a_slow_machine_or_a_busy_one_changes_no_time():
    other = CPU | {"processor": "Other"}
    runs = [raced("a", 0.1, 2), raced("b", 0.1, 2, pace=5, hardware=other), *ladder()]
    runs += [raced("c", 0.1, 2, pace=3)]
    found = texts(runs, "ms", "speed-up")
    assert {float(found[name][0]) for name in "abc"} == {2}
    assert {found[name][1][:-1].removesuffix(".0") for name in "abc"} == {"2"}
    assert float(found["simulator (refinements=1)"][0]) == 4


def test_the_probes_time_replaces_the_runs_own_and_any_other_is_marked():
    probed = complete("a", 1, cost={SECONDS: 0.5})
    runs = [probed, complete("fem", 2, division=None, probes={}), complete("b", 3, probes={})]
    assert texts(runs, "ms", "over fem") == {"a": ("4", "4×"), "fem": ("1", "1×"), "b": ("4*", "")}


def test_a_speedup_is_the_geometric_mean_of_its_seeds():
    (table,) = rank([raced("a", 0.1, 0.5), raced("a", 0.1, 2, seed=1, cold=100)])
    speedup = table.clock.speedup(table.rows[0])
    assert (speedup.warm, speedup.cold) == pytest.approx((4, 4))


def test_the_terminal_shows_a_races_speedup_on_the_models_own_line(cli, tmp_path):
    save([raced("fine", 0.001, 3), *ladder()], tmp_path / "runs")
    lines = cli("leaderboard", "runs").out.splitlines()
    assert any(" fine " in line and "over 13×" in line for line in lines)
    assert sum("simulator (refinements=" in line for line in lines) == len(list(ladder()))


def test_past_either_end_of_the_ladder_a_speedup_says_so():
    found = texts([raced("coarse", 0.5, 0.001), raced("fine", 0.001, 3)], "speed-up")
    assert found == {"coarse": ("less accurate than any rung",), "fine": ("over 13×",)}
