"""The project's own results, and the figures that the manual quotes from them."""

import math
import re
import runpy
from dataclasses import replace
from pathlib import Path

import pytest

import curvbench
from curvbench.evaluation.results.identity import blank_result
from curvbench.evaluation.results.marks import has_own_search
from curvbench.evaluation.results.published import published_run
from curvbench.generators.tasks import task_recipe
from curvbench.leaderboard.overall import suite_rankings
from curvbench.leaderboard.probing import ONE_STEP, probed_rows
from curvbench.models.built_in import BUILT_IN
from curvbench.models.registry import find_model
from curvbench.models.revisions import arguments_of, is_superseded
from curvbench.training.options import Options

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return curvbench.write_leaderboard(None, tmp_path_factory.mktemp("site"), with_published=True)


def test_every_file_is_sound_and_counts(tables):
    runs = [run for table in tables for run in table.runs]
    assert {run.stem for run in runs} == {path.stem for path in (ROOT / "results").glob("*.json")}
    assert all(run.samples and run.picture for run in runs if run.status == "ok")
    assert "failed" not in {run.status for run in runs}


def is_built_in(run):
    return run.settings.get("model") in BUILT_IN


@pytest.mark.parametrize("quick", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_each_entry_from_outside_is_scored_again_from_its_predictions(tables, quick, monkeypatch):
    monkeypatch.delenv("CURVBENCH_CACHE")  # A task takes minutes to make, and its author has it.
    outside = {run.file: run for table in tables for run in table.runs if not is_built_in(run)}
    for file, run in outside.items():
        assert run.predictions or run.status != "ok", f"{file.name} needs --keep-predictions"
        checks = curvbench.verify(file, quick=quick).checks
        assert not [x.detail for x in checks if x.status != "ok" and "--quick" not in x.detail]


def test_each_other_is_the_run_that_its_command_would_make_today(tables):
    for run in (run for table in tables for run in table.runs if is_built_in(run)):
        given = {k: v for k, v in run.overrides.items() if k in arguments_of(run.settings)}
        others = {k: v for k, v in run.overrides.items() if k not in given}
        model, name = find_model(run.settings["model"]), others.pop("name", None)
        recipe, options = task_recipe(run.task), Options(seed=run.seed, model_args=given, **others)
        if is_superseded(run.settings):
            revision = {"revision": arguments_of(run.settings)["revision"]}
            options = replace(options, model_args=revision, lr=run.settings["lr"])
        options = replace(options, budget=run.budget, **run.departures)
        data = run.task, recipe.fingerprint, recipe.vertex_count()
        blank = blank_result(model, options, *data, name=name)
        if has_own_search(run):
            del blank.settings["search_seed"]
        assert blank.stem == run.stem


def test_every_exact_task_has_its_floor_and_meshfree_is_near_it(tables):
    for table in (table for table in tables if table.rules.title == "Surface"):
        assert bool(table.floor) == task_recipe(table.task).is_exact
        for row in (row for row in table.rows if table.floor and row.model == "meshfree"):
            assert 0.5 < row.mean("paper_l2") / table.floor["paper_l2"] < 1.5


def test_leaving_out_any_model_keeps_the_order_of_the_others(tables):
    def orders(without):
        def rows(table):  # Ties play no part, and take most of the time.
            return [replace(row, estimates={}) for row in table.rows if row.model != without]

        found = suite_rankings([replace(table, rows=rows(table)) for table in tables])
        return {x.title: [(s.model, s.relative_error) for s in x.ranked] for x in found}

    whole = orders(None)
    assert whole["Papers' suite · budget cpu"][-1] == ("persistence", pytest.approx(1))
    for model in {row.model for table in tables for row in table.rows}:
        rest = {title: [x for x in order if x[0] != model] for title, order in whole.items()}
        assert orders(model) == rest, model


def is_at_published_size(table):
    return (table.budget_class or "").startswith("paper")


def cells(page, first_heading):
    """(model, heading): text, in the page's tables whose headings start like this."""
    text, found = (ROOT / page).read_text("utf-8"), {}
    for table in re.findall(rf"^\| Model \| {first_heading}.*\n(?:\|.*\n)+", text, re.M):
        (_, *headings), _, *rows = (
            [re.sub("[`*×]", "", cell).strip() for cell in line.strip("|").split("|")]
            for line in table.splitlines()
        )
        for model, *texts in rows:
            found |= {(model, heading): text for heading, text in zip(headings, texts, strict=True)}
    assert found
    return found


def test_the_manual_quotes_their_scores(tables):
    rows = {
        (row.label, table.task + ", paper" * is_at_published_size(table)): (row, table.ranked_by)
        for table in tables
        if table.budget_class == "cpu" or is_at_published_size(table)
        for row in table.rows
    }
    for cell, text in cells("docs/results.md", "`").items():
        if cell not in rows:
            assert text == "–", cell
            continue
        row, metric = rows[cell]
        if row.failure:
            assert (text, row.failure) == ("n/a", "not applicable"), cell
            continue
        mean, _, spread = text.partition(" ± ")
        assert float(mean) == pytest.approx(row.mean(metric), rel=5e-3), cell
        assert float(spread or 0) == float(row.metric_text(metric).partition("±")[2] or 0), cell


def test_the_manual_quotes_their_probes(tables):
    (table,) = (x for x in tables if (x.task, x.budget_class) == ("shapes/heat", "cpu"))
    published = {}
    for entry in probed_rows(table.rows):
        readings = {"Test split": entry.unchanged, "rollout": entry.rollout}
        readings |= {name: entry.one_step(name) for name in ONE_STEP}
        published |= {(entry.row.label, name): reading.value for name, reading in readings.items()}
        published[entry.row.label, "Time"] = 1 / (table.clock.over_fem(entry.row) or math.nan)
    quoted = {cell: float(text) for cell, text in cells("docs/results.md", "Test split").items()}
    assert quoted == pytest.approx({cell: published[cell] for cell in quoted}, rel=5e-3)


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_the_manuals_tables_are_up_to_date(tables, page):
    quoted = runpy.run_path(ROOT / "scripts/quote_results.py")["quoted"]
    text = (ROOT / page).read_text("utf-8")
    assert quoted(text, tables) == text, "Run scripts/quote_results.py"
    spoiled = re.sub(r"(\| [\d.]+)×, `", r"\g<1>9×, `", text)
    assert spoiled != text
    assert quoted(spoiled, tables) == text


def test_the_solvers_of_several_panels_have_one_key(tmp_path):
    tasks = ["blobs/barkley", "blobs/poisson"]
    for task in tasks:
        curvbench.Result.load(published_run(f"published:diffusionnet/{task}")).save(tmp_path)
    (legend,) = curvbench.draw_results(tmp_path)["cost"].legends
    keys = [x.get_text() for x in legend.texts if "solvers" in x.get_text()]
    assert keys == ["classical solvers (C: calibrated, S: simulator)"]


@pytest.mark.parametrize("model", ["calibrated", "curvformer2"])
def test_published_weights_are_found(model):
    run = curvbench.Result.load(published_run(f"published:{model}/blobs/barkley"))
    assert run.file.with_name(run.weights).exists()
    assert run.overrides in ({}, {"refinements": 1})
