"""Figures for a paper, from results alone: one for each kind, with a panel for each task."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from curvbench.core.atomic import atomic_file
from curvbench.evaluation.results.choice import Names
from curvbench.leaderboard.compared import ComparedModel, compared_models
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.figures import cost, curves, data
from curvbench.leaderboard.figures.chart import Chart, Pens, figure_of
from curvbench.leaderboard.figures.entries import Task, tasks_of
from curvbench.leaderboard.report import require_replaceable
from curvbench.plotting.paper import paper_style

SIGNATURE = "curvbench leaderboard"
FORMATS = {"pdf": {"Creator": SIGNATURE, "CreationDate": None}, "png": {"Software": SIGNATURE}}
SIGNED_BYTES = 2**26  # A PDF file names its maker near its end.


class Kind(NamedTuple):
    charts: Callable[[Task], Iterable[Chart]]
    needs: str
    has_classical_lines: bool = False


class Drawing(NamedTuple):
    figure: Figure
    left_out: list[str]  # of the models that were asked for and have a score


KINDS = {
    "training": Kind(curves.validation, "it needs a network that was trained here"),
    "loss": Kind(curves.loss, "it needs a network that was trained here"),
    "rollout": Kind(curves.rollout, "it needs --probe rollout", has_classical_lines=True),
    "cost": Kind(cost.charts, "it needs a run that was timed"),
    "data": Kind(data.charts, "it needs a sweep over --train-size"),
}


def draw_results(
    results: str | PathLike[str] | None,
    out: str | PathLike[str] | None = None,
    *,
    with_published: bool = False,
    models: Names = (),
    tasks: Names = (),
    metric: Names = (),
) -> dict[str, Figure]:
    """Draw the curves for a paper from saved results. No model is run. See docs/figures.md.

    Args:
        results: A folder of results, or None for the published results alone.
        out: A folder in which to save each figure, as PDF and as PNG.
        with_published: Whether to add the project's own results.
        models: Only these models, in this order.
        tasks: Only these tasks, in this order.
        metric: The first of these is drawn as the test error. The default is the main metric.

    Returns:
        A dictionary of Matplotlib figures, with those of "training", "loss", "rollout", "cost" and
        "data" that the results allow.
    """
    folder = None if results is None else Path(results)
    contents = Contents.gather(folder, with_published, models, tasks, metric)
    drawings = draw(contents, None if out is None else Path(out))
    return {name: drawing.figure for name, drawing in drawings.items()}


def draw(contents: Contents, out: Path | None) -> dict[str, Drawing]:
    tasks = tasks_of(contents)
    pens = Pens([entry for task in tasks for entry in task.entries])
    charts = {
        name: [chart for task in tasks for chart in kind.charts(task) if chart.series]
        for name, kind in KINDS.items()
    }
    with paper_style():
        figures = {name: figure_of(some, pens) for name, some in charts.items() if some}
        if out is not None:
            _save(figures, out)
    asked = compared_models(contents, sizes_together=True) if contents.selection.models else []
    return {
        name: Drawing(figure, _left_out(asked, KINDS[name], charts[name]))
        for name, figure in figures.items()
    }


def _left_out(asked: Iterable[ComparedModel], kind: Kind, charts: Iterable[Chart]) -> list[str]:
    drawn = {series.name for chart in charts for series in chart.series}
    due = (x for x in asked if kind.has_classical_lines or not x.rows[0].is_reference)
    return [x.name for x in due if x.name not in drawn and any(row.rank for row in x.rows)]


def _save(figures: dict[str, Figure], out: Path) -> None:
    files = {(name, form): out / f"{name}.{form}" for name in figures for form in FORMATS}
    for path in files.values():
        require_replaceable(path, SIGNATURE, SIGNED_BYTES)
    for (name, form), path in files.items():
        with atomic_file(path) as partial:
            figures[name].savefig(partial, metadata=FORMATS[form])
