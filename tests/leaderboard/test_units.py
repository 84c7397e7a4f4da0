import csv
import re
from dataclasses import replace

import numpy as np
import pytest

from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.exports import latex, markdown, page, spreadsheet, terminal
from curvbench.leaderboard.findings import findings, verdict
from curvbench.leaderboard.ranking import rank
from tests.leaderboard.fabricated import raced, sampled, save, solver_levels

TASKS = "blobs/barkley", "blobs/poisson"


def report(folder, shapes, **choice):
    """Two races on five trajectories, which `quick` wins by far."""
    groups = [min(i, shapes - 1) for i in range(5)]
    for task in TASKS:
        runs = [raced("quick", 0.02, 1, task), raced("slow", 0.3, 50, task), *solver_levels(task)]
        for run in runs if shapes < 3 else ():  # as the probe leaves them
            run.probes.get("cost", {}).update(speedup_interval=None, speedup_cold_interval=None)
        save((replace(run, groups=groups) for run in runs), folder)
    return Contents.gather(folder, False, **choice)


def test_the_published_test_sets_are_counted_in_their_own_units():
    units = {x.task: str(x.units) for x in Contents.gather(None, with_published=True).tables}
    assert units["blobs/barkley"] == "10 test shapes"
    assert units["blobs/poisson"] == "50 test shapes"
    assert units["shapes/heat"] == "13 test shapes"
    assert units["sphere/shallow-water"] == "80 test trajectories"
    assert units["flat/navier-stokes"] == "40 test trajectories"
    assert units["sphere/heat"] == "99 test samples"


def test_groups_that_could_be_either_are_not_called_shapes():
    (table,) = rank([sampled("a", np.ones(6), groups=[0, 0, 1, 1, 2, 2])])
    assert str(table.units) == "3 test shapes or trajectories"


@pytest.mark.parametrize("shapes", [2, 4])
@pytest.mark.parametrize("choice", [{}, {"metric": ["field_l2"]}])
def test_every_table_in_every_form_gives_the_number_of_shapes(tmp_path, shapes, choice):
    contents, said = report(tmp_path, shapes, **choice), f"Scored on {shapes} test shapes"
    scored = (x for x in terminal.tables(contents, 80) if "unranked" not in x.title)
    assert all(said in " ".join(table.notes) for table in scored)
    for form, opening in (markdown, "### "), (latex, r"\caption"), (page, "<div data-metric"):
        tables = [x for x in form.render(contents).split(opening)[1:] if "quick" in x]
        assert tables
        assert all(said in table for table in tables)
    lines = csv.DictReader(spreadsheet.render(contents).splitlines())
    counts = {(x["test_units"], x["test_unit_kind"]) for x in lines if x["status"] == "ok"}
    assert counts == {(str(shapes), "shapes")}


@pytest.mark.parametrize("shapes", [1, 2, 3])
def test_with_too_few_shapes_nothing_is_claimed(tmp_path, shapes):
    contents, is_enough = report(tmp_path, shapes), shapes >= 3
    chosen = report(tmp_path, shapes, metric=["field_l2"])
    ranked = [*contents.tables[0].rows, *contents.rankings[0].ranked]
    lines = [x for x in csv.DictReader(spreadsheet.render(contents).splitlines()) if x["rank"]]
    claims = {
        "ties": any(entry.ties is not None for entry in ranked),
        "intervals": bool(re.search(r"\[[\d.]+, ", markdown.render(contents))),
        "in the CSV": any(x["field_l2_low"] or x["tied_with"] != "untested" for x in lines),
        "findings": any("quick" in " ".join([x.claim, *x.details]) for x in findings(contents)),
        "verdict": "quick" in verdict(contents.tables[0]),
        "bold in the overall table": "shaded lowest" in page.render(contents),
        "bold in a paper's table": "**" in markdown.render(chosen),
    }
    assert claims == dict.fromkeys(claims, is_enough)
    assert ("too small to compare" in page.render(contents)) != is_enough


@pytest.mark.parametrize(("lead", "is_clear"), [(1.05, False), (10, True)])
def test_without_a_solver_only_a_clear_lead_makes_a_network_the_best(tmp_path, lead, is_clear):
    errors = np.array([0.8, 0.9, 1, 1.1, 1.2])
    save([sampled("a", errors), sampled("b", lead * errors)], tmp_path)
    (finding,) = findings(Contents.gather(tmp_path, False))
    assert (finding.details == ["The most accurate network is a."]) == is_clear
