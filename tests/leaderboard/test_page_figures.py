"""The page's films, colours, budgets and dialog, and a user's own run on a phone."""

import numpy as np
import pytest

from curvbench import write_leaderboard
from curvbench.evaluation.results.films import Film
from tests.leaderboard.fabricated import (
    complete,
    keep_scene,
    raced,
    sampled,
    save,
    solver_levels,
    trained,
)
from tests.leaderboard.pages import LAPTOP, PHONE, TASK, colour, drawn, pick

ERRORS = {"best": 0.05, "next": 0.1, "worst": 0.2}
STILL = {"reduced_motion": "reduce"}


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """Two core tasks, on which each model's error grows evenly to its score over four steps.

    Two one-step tasks stand beside them.
    """
    folder, tasks = tmp_path_factory.mktemp("filmed"), ("blobs/barkley", "blobs/navier-stokes")
    runs = [raced(model, error, 2, task) for task in tasks for model, error in ERRORS.items()]
    for run in runs:
        errors = run.score * np.arange(5) / 4
        run.probes["rollout"] = {"status": "ok", "field_l2": [*errors[1:]], "diverged_at": None}
        run.metrics["field_h1"] = 7 * run.score
        del run.samples["field_h1"]
        Film(np.tile([3.0, 7, 7, 3], (5, 1))).save(folder / "films" / f"{run.fingerprint}.npz")
        Film(np.outer(errors, np.ones(4)), "", run.score).save(folder / "films" / f"{run.stem}.npz")
        keep_scene(folder, run.fingerprint)
    runs += [*solver_levels(), *(complete("best", 1, task=x, fingerprint=x) for x in "ab")]
    write_leaderboard(save(runs, folder), folder)
    return folder


def select(page, within, menu, **option):
    page.locator(within).get_by_label(menu, exact=True).select_option(**option)


def test_two_films_play_on_one_scale_and_keep_their_frame(visit, filmed):
    page = visit(filmed, **LAPTOP, **STILL)
    figure = page.locator(f"{TASK} .surface")
    assert figure.locator("h5").all_inner_texts()[2::2] == ["best − truth", "next − truth"]
    figure.get_by_label("Frame").fill("2")
    select(page, TASK, "Beside", label="worst")
    halfway = colour(figure.locator("canvas").nth(4), 280)
    assert "Frame 2 of 4" in figure.inner_text()
    assert figure.locator(".bar span:last-child").all_inner_texts()[2::2] == ["0.2", "0.2"]
    select(page, TASK, "Model", label="next")
    assert "Frame 2 of 4" in figure.inner_text()
    figure.get_by_label("Frame").fill("4")
    # At its end, `next` errs as much as `worst` did halfway.
    assert colour(figure.locator("canvas").nth(2), 280) == pytest.approx(halfway, abs=3)


def test_a_core_task_has_rollout_curves_and_a_model_one_colour(visit, filmed):
    def colours():
        pairs = page.locator("svg:visible .series:not(.reference)").evaluate_all(
            "marks => marks.map(mark => [mark.dataset.label, getComputedStyle(mark).color])"
        )
        return set(map(tuple, pairs))

    page = visit(filmed, **LAPTOP, **STILL)
    assert drawn(page, f"{TASK} .rollout") == list(ERRORS)
    everywhere = colours()
    assert len(everywhere) == len({shade for _, shade in everywhere}) == len(ERRORS)
    pick(page, "worst")
    assert colours() < everywhere


def test_a_reload_keeps_every_menu(visit, filmed):
    def menus():
        return page.locator("select:visible").evaluate_all("all => all.map(menu => menu.value)")

    page = visit(filmed, **LAPTOP, **STILL)
    usual = menus()
    select(page, "#race", "Task", label="blobs/navier-stokes")
    select(page, TASK, "Cost", value="fit")
    select(page, TASK, "Model", label="worst")
    select(page, TASK, "Beside", label="next")
    chosen = menus()
    assert chosen != usual
    page = visit(filmed, page.evaluate("location.hash"), **LAPTOP, **STILL)
    assert menus() == chosen


def test_the_dialog_has_the_chosen_metric_and_back_closes_it(visit, filmed):
    page = visit(filmed, **LAPTOP, **STILL)
    select(page, TASK, "Metric", value="field_h1")
    link, dialog = (
        page.locator(f"{TASK} .scores:visible").get_by_text("next"),
        page.locator("dialog"),
    )
    link.click()
    assert "Seed 0: field_h1 0.7" in dialog.inner_text()
    page.go_back()
    dialog.wait_for(state="hidden")
    assert "metric=field_h1" in page.url
    link.click()
    page.keyboard.press("Escape")
    page.wait_for_function("!location.hash.includes('runs=')")


def test_a_phone_has_links_for_a_finger_and_wide_surfaces(visit, filmed):
    page = visit(filmed, **PHONE, **STILL)

    def least(selector, side):
        parts = page.locator(selector)
        return min(parts.evaluate_all(f"all => all.map(x => x.getBoundingClientRect().{side})"))

    assert least(":is(a, select, summary, th button):visible", "height") >= 44
    assert least(".strips a", "height") >= 44
    assert least("canvas:visible", "width") >= 280
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_a_users_own_run_is_on_a_phones_first_screen(visit, tmp_path, monkeypatch):
    published = save([complete("gat", 1), complete("gcn", 3)], tmp_path / "published")
    monkeypatch.setattr("curvbench.evaluation.archive.published_folder", lambda: published)
    own = [complete(f"mine{k}", 2 + 2 * k) for k in range(9)]
    own += [complete("mine0", 1, task=f"z{k}", fingerprint=str(k)) for k in range(9)]
    write_leaderboard(save(own, tmp_path / "runs"), tmp_path, with_published=True)
    summary = visit(tmp_path, **PHONE).locator("aside.summary")
    assert "mine0 ranks 2 of 11;" in summary.inner_text()
    box = summary.bounding_box()
    assert box["y"] + box["height"] < PHONE["viewport"]["height"] / 2


def test_a_sweep_is_drawn_against_each_budget(visit, tmp_path):
    runs = [trained("a", steps, width) for steps in (500, 2000) for width in (16, 32)]
    runs.append(sampled("fem", np.full(5, 0.001), division=None))
    write_leaderboard(save(runs, tmp_path), tmp_path)
    page, figure = visit(tmp_path, **LAPTOP), f"{TASK} .budget"

    def readings():
        for _ in drawn(page, figure):
            page.locator(figure).get_by_label("Name the next mark").click()
            yield page.inner_text(f"{figure} output")

    assert {"a (width=16): 2 at 500, 0.5 at 2,000", "fem: 0.1"} < set(readings())
    select(page, figure, "Budget", label="parameters")
    assert "a [train steps 500]: 2 at 256, 1 at 1,020" in set(readings())
    select(page, figure, "Budget", label="seconds to train, on Slow with 2 cores")
    assert "a (width=32): 1 at 16, 0.25 at 64" in set(readings())


@pytest.mark.parametrize("screen", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_lines_that_end_together_have_names_apart_and_ticks_at_their_budgets(
    visit, tmp_path, screen
):
    models = "alpha", "beta", "gamma"
    runs = [trained(model, steps, 16) for model in models for steps in (300, 2000, 14_000)]
    write_leaderboard(save(runs, tmp_path), tmp_path)
    chart = visit(tmp_path, **screen).locator(f"{TASK} .budget svg")
    chart.scroll_into_view_if_needed()
    assert {"300", "2,000", "14,000"} < set(chart.locator("text").all_text_contents())
    names = chart.locator(".series text").all()
    size = names[0].evaluate("name => parseFloat(getComputedStyle(name).fontSize)")
    assert len(names) == len(models)
    assert min(np.diff(sorted(name.bounding_box()["y"] for name in names))) > size
