"""The page's words follow from the results, however few there are."""

import numpy as np
import pytest

from curvbench.evaluation.suites import SUITES
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.findings import budget, findings, verdict
from curvbench.leaderboard.ranking import rank
from tests.leaderboard.fabricated import GPU, raced, run, sampled, save, solver_levels

CORE = SUITES["core"].tasks


@pytest.fixture
def gathered(tmp_path):
    return lambda runs: Contents.gather(save(runs, tmp_path), with_published=False)


@pytest.fixture
def words(gathered):
    return lambda runs: [" ".join([x.claim, *x.details]) for x in findings(gathered(runs))]


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        (raced("a", 0.1, 1.5), "a is 2.7× as fast as the best solver."),
        (raced("a", 0.1, 1.5, hardware=GPU), "a on a GPU is 2.7× as fast as the best solver."),
        (raced("a", 0.1, 3.5), "a is as fast as the best solver, within the noise."),
        (raced("a", 0.1, 4.5), "a is as fast as the best solver, within the noise."),
        (raced("a", 0.1, 13.1), "The closest, a, takes 3.3× the best solver's time."),
        (raced("a", 0.5, 0.001), "No network is as accurate as the coarsest solver."),
        (raced("a", 0.001, 3), "a is over 13× as fast as the best solver."),
        (raced("a", 0.001, 90), "a is more accurate than every solver, but not clearly faster."),
        (raced("a", 0.1, 1, probes={}), "No network was timed against the solver."),
    ],
)
def test_each_outcome_of_a_race(network, expected):
    (table,) = rank([network, *solver_levels()])
    assert verdict(table) == expected


def test_a_speedup_without_an_interval_is_no_win():
    del (network := raced("a", 0.1, 1.5)).probes["cost"]["speedup_interval"]
    (table,) = rank([network, *solver_levels()])
    assert verdict(table) == "a has a speed-up of 2.7×, but no interval to confirm it."


def test_a_whole_suite_with_two_wins(words):
    times = dict(zip(CORE, (30, 3.5, 1.5, 0.3, 9), strict=True))
    runs = [raced("curvformer2", 0.1, x, task, cold=100) for task, x in times.items()]
    runs += [raced("gat", 0.12, 50, task, cold=100) for task in CORE]
    runs += [raced("resnet", 0.9, 0.001, task) for task in CORE]
    assert words(runs) == [
        "A network was clearly faster than the best classical solver at equal error, on 2 of the 5 "
        "core tasks. Fastest: curvformer2 (ours), by 13× on blobs/navier-stokes; curvformer2 "
        "(ours), by 2.7× on blobs/barkley. That rests on one seed. If the preparation of each new "
        "shape counts, a network wins on blobs/navier-stokes (with one seed). The most accurate "
        "network overall is curvformer2 (ours), but not clearly ahead of gat."
    ]


def test_part_of_the_suite_with_three_seeds_and_no_win(words):
    runs = [raced("a", 0.1, 13.1, CORE[0], cold=10, seed=seed) for seed in range(3)]
    runs += [raced("a", 0.5, 0.01, CORE[1]), *solver_levels(CORE[2])]
    assert words(runs) == [
        "No network was clearly faster than the best classical solver at equal error, on any of "
        "the 2 core tasks timed. The closest, a, takes 3.3× the best solver's time on "
        "blobs/poisson. On 1 task, no network was as accurate as the coarsest solver. If the "
        "preparation of each new shape counts, still no network wins."
    ]


def test_without_networks_nothing_is_claimed(gathered):
    contents = gathered([*solver_levels(), run("wild", None, status="diverged")])
    assert [x.claim for x in findings(contents)] == ["No network has a score in this report."]
    assert budget(contents) == ""


@pytest.mark.parametrize(
    ("level", "seeds", "start", "end"),
    [
        (1, 1, "A network was clearly", "Ahead of fem: a on torus/heat."),
        (1.6, 1, "No network was clearly", "Too close to call: 1 task."),
        (1.6, 3, "A network was clearly", "Ahead of fem: a on torus/heat."),
        (4, 1, "No network was clearly", "Ahead of every network: fem."),
    ],
)
def test_with_one_seed_only_a_wide_lead_is_clear(words, level, seeds, start, end):
    errors = np.linspace(0.008, 0.012, 50)
    runs = [sampled("a", level * (1 + seed / 100) * errors, seed=seed) for seed in range(seeds)]
    (said,) = words([*runs, sampled("fem", 2 * errors, division=None)])
    assert said.startswith(start)
    assert said.endswith(end)


def test_the_budget_is_stated_from_the_runs(gathered):
    assert budget(gathered([raced("a", 0.1, 1)])) == (
        "Networks had the cpu budget: at most 100,000 parameters, and 2,000 optimiser steps. The "
        "median run trained for 5 minutes on one CPU core. That is far less than the papers use, "
        "and longer training may change the order."
    )


def test_linear_counts_as_classical_where_it_loses_as_where_it_wins(words):
    errors, runs = np.linspace(0.008, 0.012, 50), []
    for task, level in ("x", 0.1), ("y", 10):
        where = {"task": task, "fingerprint": task}
        runs += [sampled("a", errors, **where)]
        runs += [sampled("linear", level * errors, division=None, **where)]
    assert words(runs) == [
        "A network was clearly more accurate than the best classical method, on 1 of the 2 "
        "one-step tasks. Ahead of linear: a on y. Ahead of every network: linear on 1 task. The "
        "only classical method is linear, a regression and no solver."
    ]


@pytest.mark.parametrize(("lead", "winner"), [(1.05, "2 networks"), (3, "a")])
def test_no_network_is_named_for_a_lead_over_the_others_within_noise(words, lead, winner):
    errors = np.linspace(0.008, 0.012, 50)
    runs = [sampled("a", errors), sampled("b", lead * errors)]
    (said,) = words([*runs, sampled("fem", 10 * errors, division=None)])
    assert said.endswith(f"Ahead of fem: {winner} on torus/heat.")


def test_a_race_rests_on_the_seeds_that_were_timed(words):
    untimed = [raced("a", 0.1, 400, seed=seed, probes={}) for seed in (1, 2)]
    (said,) = words([raced("a", 0.1, 400), *untimed])
    assert "That rests on one seed." in said
    assert said.endswith("new shape counts, still no network wins.")
