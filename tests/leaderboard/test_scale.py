"""A report's work and size grow as its runs do. Work is counted in calls, and never timed."""

import cProfile
import csv
import io
import pstats

import numpy as np
import pytest

from curvbench import draw_results
from curvbench.leaderboard import overall, uncertainty
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.exports import spreadsheet, terminal
from curvbench.leaderboard.figures import chart
from curvbench.leaderboard.figures.entries import tasks_of
from curvbench.leaderboard.hardware import machine_letters
from curvbench.leaderboard.report import documents
from tests.leaderboard.fabricated import LAYOUTS, complete, many_runs, sampled, save


def calls_and_bytes(folder):
    with cProfile.Profile() as profile:
        contents = Contents.gather(folder, with_published=False)
        sizes = [len(output.render()) for output in documents(contents).values()]
        list(terminal.tables(contents, 200)), tasks_of(contents)
    return np.array([pstats.Stats(profile).total_calls, *sizes])


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_further_run_adds_as_much_as_the_last(tmp_path, layout, monkeypatch):
    monkeypatch.setattr(uncertainty, "MOST_LISTED", 10)
    monkeypatch.setattr(overall, "SMALL_MATRIX", 0)
    folders = [save(many_runs(layout, n), tmp_path / str(n)) for n in (4, 30, 60, 90)]
    _, few, more, most = map(calls_and_bytes, folders)  # The first compiles the templates.
    assert (most - more < 1.05 * (more - few) + 100).all()


def test_a_long_table_counts_each_rows_ties_and_gives_their_range(tmp_path):
    generator = np.random.default_rng(0)
    errors = [1.05**k * generator.lognormal(0, generator.uniform(0, 0.5), 5) for k in range(201)]
    save([sampled(f"m{k}", x) for k, x in enumerate(errors)], tmp_path)
    lines = csv.DictReader(io.StringIO(spreadsheet.render(Contents.gather(tmp_path, False))))
    lines = [line for line in lines if line["rank"]]
    low, high = (np.array([float(x[f"paper_l2_{end}"]) for x in lines]) for end in ("low", "high"))
    for line, overlaps in zip(lines, (low[:, None] <= high) & (low <= high[:, None]), strict=True):
        first, *_, last = 1 + np.flatnonzero(overlaps).repeat(2)
        count = overlaps.sum() - 1
        said = f"{count} row{'s' * int(count > 1)} in {first}–{last}" if count else ""
        assert line["tied_with"] == said


def test_a_crowded_figure_keeps_the_best_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(chart, "MOST_PANELS", 1)
    monkeypatch.setattr(chart, "MOST_SERIES", 2)
    levels = {"a": 3, "b": 1, "c": 2}
    runs = [complete(x, levels[x], task=task, fingerprint=task) for x in levels for task in "xy"]
    figure = draw_results(save(runs, tmp_path))["rollout"]
    (axes,) = figure.axes
    assert [line.get_label() for line in axes.lines] == ["b", "c"]
    assert axes.get_title() == "x: the best 2 of 3"
    assert figure.get_suptitle().startswith("The first 1 of 2 panels")


def test_many_machines_have_short_letters():
    runs = [complete("a", 1, hardware={"processor": str(n)}) for n in range(300)]
    letters = set(machine_letters(runs).values())
    assert (len(letters), max(map(len, letters))) == (300, 3)
