"""The shifts, the suite `applied` and a study of budgets, in tables, figures and the page."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from curvbench import CurvbenchError, Result, draw_results, write_leaderboard
from curvbench.evaluation.suites import SUITES
from tests.leaderboard.fabricated import raced, save, solver_levels, trained
from tests.leaderboard.pages import LAPTOP, TASK, column, drawn
from tests.leaderboard.test_budgets import points

ERRORS = {"steady": 0.05, "brittle": 0.1}
REFUSED = {"status": "refused", "message": "It ran out of memory."}


def shifted(run):
    """The error of `brittle` doubles from case to case, and its largest mesh is refused."""

    def case(step, **more):
        error = run.score * (2 if run.model == "brittle" else 1.1) ** step
        return {"status": "ok", "field_l2": error, "standard_error": error / 10, **more}

    genera = {
        f"genus {genus}": case(genus, truth_error={"state": genus / 1000}) for genus in (1, 2, 3)
    }
    cases = {
        "topology": genera,
        "scale": {"4x": case(1), "16x": REFUSED if run.model == "brittle" else case(2)},
        "parameters": {x: case(1, values={"contrast": 9}) for x in ("below", "above")},
    }
    reports = {probe: {"status": "ok", "unshifted": case(0), **x} for probe, x in cases.items()}
    return replace(run, probes=run.probes | reports)


def budget_study():
    """The longest run has a given rate, and the others searched for theirs."""
    for steps, width in (2000, 100), (8000, 100), (32_000, 100), (2000, 320):
        run, rate = trained("a", steps, width), {"lr": 0.01} if steps > 8000 else {}
        searched = rate or {"lr": None, "search_seed": 0}
        overrides = rate | ({"width": width} if width != 100 else {})
        yield replace(run, settings=run.settings | searched, overrides=overrides)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, runs = tmp_path_factory.mktemp("shifts"), [*budget_study()]
    for task in (*SUITES["core"].tasks, *SUITES["applied"].tasks):
        networks = (
            raced(model, error, 2, task, protocol="core") for model, error in ERRORS.items()
        )
        runs += [shifted(replace(x, protocol="core")) for x in (*networks, *solver_levels(task))]
    tied = {"status": "not-applicable", "message": "It is tied to its mesh."}
    runs.append(raced("tied", 0.3, 2, "blobs/poisson", probes={"topology": tied}))
    write_leaderboard(save(runs, folder), folder)
    return folder


def test_each_shift_has_a_column_with_its_worst_case(folder):
    text = (folder / "leaderboard.md").read_text().partition("### blobs/poisson")[2]
    assert "| topology | scale | parameters |" in text
    assert "| 0.8 (8×) | 0.2 (2×); 16x refused | 0.2 (2×) |" in text.replace("00 ", " ").replace(
        ".0×", "×"
    )
    assert "| not applicable | not run | not run |" in text
    with (folder / "leaderboard.csv").open() as file:
        row = next(x for x in csv.DictReader(file) if x["model"] == "brittle")
    cells = [row[x] for x in ("topology_genus_2", "topology_genus_2_standard_error", "scale_16x")]
    assert cells == ["0.4", "0.04", ""]


@pytest.mark.slow
def test_each_shift_has_a_figure_with_the_solvers(folder):
    figures = draw_results(folder, tasks="blobs/poisson")
    topology, scale = (points(figures[name]) for name in ("topology", "scale"))
    np.testing.assert_allclose(topology["brittle"], [[0, 0.1], [1, 0.2], [2, 0.4], [3, 0.8]])
    np.testing.assert_allclose(scale["brittle"], [[0, 0.1], [1, 0.2]])
    assert topology["error of the truth"] == [[1, 0.001], [2, 0.002], [3, 0.003]]
    assert sum(name.startswith("simulator") for name in scale) == 3
    assert figures["parameter-shift"].axes[0].get_xlabel() == "contrast"
    colours = [
        {line.get_label(): line.get_color() for line in figures[name].axes[0].lines}["steady"]
        for name in ("topology", "scale", "parameter-shift", "cost")
    ]
    assert len(set(colours)) == 1


def test_a_curve_that_ends_by_diverging_is_marked(tmp_path):
    runs = [shifted(raced(model, error, 2)) for model, error in ERRORS.items()]
    runs[0].probes["scale"]["16x"] = runs[0].probes["parameters"]["below"] = {"status": "diverged"}
    figures = draw_results(save(runs, tmp_path))
    scale, parameters = (
        [x.get_xydata().tolist() for x in figures[name].axes[0].lines if x.get_marker() == "x"]
        for name in ("scale", "parameter-shift")
    )
    assert (scale, parameters) == ([[[1, pytest.approx(0.055)]]], [])


def test_a_given_rate_stays_on_the_curve_of_steps_unless_it_is_swept(tmp_path):
    figures = draw_results(save(budget_study(), tmp_path))
    assert [x for x, _ in points(figures["steps"])["a"]] == [2000, 8000, 32_000]
    assert [x for x, _ in points(figures["parameters"])["a"]] == [100**2, 320**2]
    longest = [*budget_study()][2]
    other = replace(longest, settings=longest.settings | {"lr": 0.1}, overrides={"lr": 0.1})
    assert max(map(len, points(draw_results(save([other], tmp_path))["steps"]).values())) == 2


def test_a_damaged_case_is_named(tmp_path):
    (file,) = save([shifted(raced("steady", 0.1, 2))], tmp_path).glob("*.json")
    stored = json.loads(file.read_text())
    stored["probes"]["scale"]["16x"]["field_l2"] = "low"
    file.write_text(json.dumps(stored))
    with pytest.raises(CurvbenchError, match="16x"):
        Result.load(file)


@pytest.mark.slow
def test_the_page_shows_the_shifts_the_applied_suite_and_the_budgets(visit, folder):
    page = visit(folder, **LAPTOP)
    claims = page.locator(".findings strong").all_inner_texts()
    assert "5 core tasks" in claims[0]
    assert "applied tasks" in claims[1] or SUITES["applied"].tasks[0] in claims[1]
    assert page.locator("#overall .tabs a").all_inner_texts()[:2] == ["Core suite", "Applied suite"]
    raced_tasks = page.locator("#race h3").all_inner_texts()
    assert raced_tasks == [*SUITES["core"].tasks, *SUITES["applied"].tasks]

    for task in SUITES["applied"].tasks[0], "blobs/poisson":
        page.locator("#tasks .tabs").get_by_text(task, exact=True).click()
        for shift in "topology", "scale", "parameters":
            names = drawn(page, f"{TASK} figure.{shift}")
            assert (names[0], names[-1], len(names)) == (
                "brittle",
                "steady",
                5 + (shift == "topology"),
            )
    assert "brittle at 16x (refused)" in page.locator(f"{TASK} figure.scale").inner_text()
    assert "tied (not applicable" in page.locator(f"{TASK} figure.topology").inner_text()
    assert page.locator(f"{TASK} figure.topology [data-label=steady] .margin").count() == 4
    assert "not applicable" in column(page, f"{TASK} .probes", "td")
    shades = page.locator(f"{TASK} .series[data-label=steady]").evaluate_all(
        "marks => marks.map(mark => getComputedStyle(mark).color)"
    )
    assert (len(shades), len(set(shades))) == (4, 1)

    page.locator("#tasks .tabs").get_by_text("torus/heat", exact=True).click()
    budget = page.locator(f"{TASK} .budget")
    for axis, label, count in ("optimiser steps", "a", 3), ("parameters", "a", 2):
        budget.get_by_label("Budget", exact=True).select_option(axis)
        assert budget.locator(f".series[data-label='{label}'] circle").count() == count


def test_the_page_names_a_leader_where_it_fails(visit, tmp_path):
    runs = [shifted(raced(f"steady{k}", 0.1 + k / 1000, 2)) for k in range(6)]
    leader = shifted(raced("brittle", 0.09, 2))
    leader.probes["scale"]["16x"] = {"status": "diverged"}
    write_leaderboard(save([leader, *runs], tmp_path), tmp_path)
    page = visit(tmp_path, **LAPTOP)
    for shift, texts in ("topology", ["brittle"]), ("scale", ["×", "brittle"]):
        line = page.locator(f"{TASK} figure.{shift} [data-label=brittle]")
        assert line.locator("text").all_text_contents() == texts
