"""What a reader chooses on the page: a metric, a suite, a task, some models, a command to copy."""

from dataclasses import replace
from urllib.parse import parse_qs

import numpy as np
import pytest

from curvbench import write_leaderboard
from curvbench.evaluation.suites import SUITES
from tests.leaderboard.fabricated import SECONDS, complete, keep_scene, sampled, save
from tests.leaderboard.pages import LAPTOP, SUITE, TASK, column, drawn, models, pick

SCORES, RANKS = f"{TASK} .scores", f"{SUITE} .ranks"
ABSENT = ["persistence", "meshfree", "linear"]
# In L2 each is clearly apart. In H1 the order is another, and the first two are tied.
L2 = {"gat": 2, "gat-concat": 4, "curv-gat": 8, "gat-linear-map": 16, "fem": 32}
H1 = {
    "gat": [50, 50, 50, 50, 50],
    "gat-concat": [30, 30, 30, 30, 30],
    "curv-gat": [5, 15, 5, 15, 11],
    "gat-linear-map": [15, 5, 15, 5, 10],
    "fem": [90, 90, 90, 90, 90],
}


def scored(model, task):
    run = complete(model, L2[model], task=task, fingerprint=task.replace("/", "-"), groups=None)
    h1 = sampled(model, np.array(H1[model]) / 100)
    run.metrics["paper_h1"], run.samples["paper_h1"] = (
        h1.metrics["paper_h1"],
        h1.samples["paper_h1"],
    )
    run.cost[SECONDS] = 0.05  # Its probe, on prepared shapes, says 0.004, and 0.001 for fem.
    if model == "curv-gat":
        del run.probes["rollout"]
    return replace(run, budget_class=None) if model == "fem" else run


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secret")
    runs = [scored(model, task) for model in L2 for task in SUITES["wrinkle"].tasks]
    runs += [scored("gat", task) for task in ("torus/heat", "torus/wave")]
    own = {"settings": {"model": f"{folder}/mine.py:Mine"}, "data": str(folder / "part.zarr")}
    keep_scene(save([*runs, complete("Mine", 1, task="torus/part", **own)], folder), "wrinkle-heat")
    write_leaderboard(folder, folder)
    return folder


def choose_metric(page, within, metric):
    page.locator(within).get_by_label("Metric").select_option(metric)


def heights(page, figure):
    """The marks' names, from the lowest on the screen."""
    marks = page.locator(f"{figure} .point").evaluate_all(
        "marks => marks.map(x => [x.firstChild.getBoundingClientRect().y, x.dataset.label])"
    )
    return [name for _, name in sorted(marks, reverse=True)]


def test_choosing_h1_changes_the_rank_intervals_ties_and_charts(visit, site):
    page = visit(site, **LAPTOP)
    assert models(page, RANKS) == heights(page, f"{TASK} .cost") == list(L2)
    assert column(page, SCORES, ".ties") == column(page, RANKS, ".ties") == [""] * 5
    assert column(page, SCORES, ".interval")[0].startswith("[1.6")
    choose_metric(page, TASK, "paper_h1")
    order = ["gat-linear-map", "curv-gat", "gat-concat", "gat", "fem"]
    assert models(page) == order + ABSENT
    assert models(page, RANKS) == heights(page, f"{TASK} .cost") == order
    assert column(page, SCORES, ".ties") == column(page, RANKS, ".ties") == ["2", "1", "", "", ""]
    assert column(page, SCORES, ".interval")[3].replace(".0", "") == "[50, 50]"
    assert list(map(float, column(page, RANKS, ".ranked"))) == [0.1, 0.102, 0.3, 0.5, 0.9]
    assert "paper_h1: further left" in page.text_content("#one-step svg")
    assert "This probe records only" in page.inner_text(f"{TASK} .rollout")


def test_a_metrics_heading_ranks_by_it_and_does_not_merely_sort(visit, site):
    page = visit(site, **LAPTOP)
    page.locator(f"{SCORES}:visible").get_by_role("button", name="paper_h1").click()
    assert column(page, SCORES, ".ties")[:2] == ["2", "1"]
    assert "metric=paper_h1" in page.url


def choices(page):
    return (
        page.inner_text(f"{SUITE} h3").partition(" · ")[0],
        page.inner_text(f"{TASK} h3").partition(" · ")[0],
        page.locator(TASK).get_by_label("Metric").input_value(),
        page.locator("#picker :checked").evaluate_all("boxes => boxes.map(box => box.value)"),
    )


def test_the_address_holds_every_choice_and_back_undoes_each(visit, site):
    page = visit(site, **LAPTOP)
    steps = [
        lambda: page.locator("#overall .tabs").get_by_text("other surface").click(),
        lambda: page.locator("#tasks .tabs").get_by_text("wrinkle/wave").click(),
        lambda: choose_metric(page, TASK, "paper_h1"),
        lambda: pick(page, "gat"),
        lambda: page.locator("nav a").get_by_text("Method").click(),
        lambda: page.locator("nav").get_by_text("Tasks").click(),
    ]
    seen = []
    for step in steps:
        seen.append(choices(page))
        step()
    last = "3 other surface tasks", "wrinkle/wave", "paper_h1", ["gat"]
    assert seen[0] == ("Wrinkle tasks", "wrinkle/heat", "paper_l2", [])
    assert choices(page) == last
    fragment = page.url.partition("#")[2]
    assert parse_qs(fragment).keys() == {"suite", "task", "metric", "model", "at"}
    linked = visit(site, f"#{fragment}", **LAPTOP)
    assert (choices(linked), models(linked)[:2]) == (last, ["gat", "fem"])
    assert 0 <= linked.locator("#tasks").bounding_box()["y"] < 100
    for before in reversed(seen):
        page.go_back()
        assert choices(page) == before


def test_an_address_that_names_nothing_shows_the_usual_page(visit, site):
    page = visit(site, "#suite=gone&task=%22%5D&metric=constructor&at=nowhere&model=<b>")
    assert choices(page) == ("Wrinkle tasks", "wrinkle/heat", "paper_l2", [])
    assert "Not run here: <b>." in page.inner_text(TASK)


def test_models_are_picked_one_by_one_and_one_without_a_rollout_is_explained(visit, site):
    page = visit(site, **LAPTOP)
    pick(page, "gat")
    assert (models(page), models(page, RANKS)) == (["gat", "fem", *ABSENT], ["gat", "fem"])
    pick(page, "curv-gat", "Mine")
    assert models(page, RANKS) == ["gat", "curv-gat", "fem"]
    assert column(page, RANKS, "td:first-child") == ["1", "3", "5"]
    assert drawn(page, f"{TASK} .rollout") == ["fem", "gat"]
    assert page.inner_text(f"{TASK} .rollout .left-out") == (
        "Not shown: curv-gat (run without --probe rollout); Mine (not run)."
    )
    page.click("#picker summary")
    page.get_by_role("button", name="Show all").click()
    assert models(page, RANKS) == list(L2)


def test_finding_and_picking_a_model_leave_the_page_where_it_is(visit, site):
    page = visit(site, **LAPTOP)
    figures = page.locator(f"{TASK} .figures")
    figures.evaluate("part => scrollBy(0, part.getBoundingClientRect().top - 100)")
    page.click("#picker summary")
    page.get_by_placeholder("Find a model").click()
    for letter in "curv":
        page.keyboard.type(letter)
        assert figures.bounding_box()["y"] == pytest.approx(100, abs=1)
    page.locator("#picker label:visible").click()
    assert models(page, RANKS) == ["curv-gat", "fem"]
    assert figures.bounding_box()["y"] == pytest.approx(100, abs=1)


def test_a_model_has_one_time_in_the_tables_and_the_chart(visit, site):
    page = visit(site, "#model=gat", **LAPTOP)
    assert column(page, SCORES, ".time") == ["4", "1"]
    assert column(page, SCORES, ".time + td") == ["0.25×", "1×"]
    assert "over fem is fem's time over the model's" in page.inner_text(TASK)
    assert page.inner_text(TASK).count("0.25×") == 1
    assert "0.02×" not in page.inner_text(TASK)
    page.get_by_label("Cost", exact=True).select_option("warm")
    page.locator(f"{TASK} .cost").get_by_label("Name the next mark").click()
    assert page.inner_text(f"{TASK} .cost output") == "gat: paper_l2 2, 4 ms, one seed"


def test_the_keyboard_copies_a_command_that_shows_no_local_path(visit, site):
    page = visit(site, permissions=["clipboard-read", "clipboard-write"], **LAPTOP)
    page.locator("#tasks .tabs").get_by_text("torus/part").click()
    page.locator(f"{SCORES}:visible").get_by_text("Mine").focus()
    for key in "Enter", "Tab", "Enter":
        page.keyboard.press(key)
    page.locator("dialog").get_by_text("Copied").wait_for()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == page.inner_text("dialog code")
    assert "curvbench evaluate --model mine.py:Mine --data part.zarr --budget cpu" in copied
    assert "secret" not in page.content()
