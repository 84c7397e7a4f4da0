"""The project's own results, and the figures that the manual quotes from them."""

import math
import re
from pathlib import Path

import pytest

import curvbench
from curvbench.evaluation.options import Options
from curvbench.evaluation.registry import find_model
from curvbench.evaluation.run import blank_result
from curvbench.generators.tasks import task_recipe

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return curvbench.write_leaderboard(None, tmp_path_factory.mktemp("site"), with_published=True)


def test_every_file_is_sound_and_counts(tables):
    runs = [run for table in tables for run in table.runs]
    assert {run.stem for run in runs} == {path.stem for path in (ROOT / "results").glob("*.json")}
    assert all(run.samples and run.picture for run in runs if run.status == "ok")
    assert "failed" not in {run.status for run in runs}


def test_each_is_the_run_that_its_command_would_make_today(tables):
    for run in (run for table in tables for run in table.runs):
        recipe, options = task_recipe(run.task), Options(seed=run.seed, **run.overrides)
        data = run.task, recipe.fingerprint, recipe.vertex_count()
        assert blank_result(find_model(run.model), options, *data).stem == run.stem


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_the_manual_quotes_them(tables, page):
    """In every table that has models down its side and tasks along its top."""
    scores = {(t.task, row.label): row.mean(t.ranked_by) for t in tables for row in t.rows}
    text, quoted, published = (ROOT / page).read_text("utf-8"), {}, {}
    for table in re.findall(r"^\| Model \| `.*\n(?:\|.*\n)+", text, re.M):
        (_, *tasks), _, *rows = (
            [cell.strip(" `*") for cell in line.strip("|").split("|")]
            for line in table.splitlines()
        )
        for model, *cells in rows:
            for task, cell in zip(tasks, cells, strict=True):
                quoted[task, model] = math.nan if cell.startswith("not ") else float(cell)
                published[task, model] = scores.get((task, model)) or math.nan
    assert quoted
    assert quoted == pytest.approx(published, rel=5e-3, nan_ok=True)
