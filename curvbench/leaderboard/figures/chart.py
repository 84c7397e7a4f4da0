"""What a panel shows, and how panels are set on a page under one legend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, product
from typing import Any, Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from curvbench.core.arrays import Floats
from curvbench.leaderboard.figures.entries import Entry
from curvbench.plotting.paper import COLUMN_WIDTH, PAGE_WIDTH, as_text

# Okabe and Ito's, which the colour-blind can tell apart, and two of Tol's.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#882255", "#999933")
MARKERS = "os^DvP<>h"
DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (4, 1, 1, 1)))
CLASSICAL = {
    "persistence": ("#999999", "X", DASHES[2]),
    "linear": ("#777777", "p", DASHES[3]),
    "fem": ("#444444", "d", DASHES[1]),
    "meshfree": ("#000000", "*", (0, (8, 1.5, 1, 1.5, 1, 1.5))),
}
SOLVERS = {"simulator": DASHES[1], "calibrated": DASHES[3], "eikonal": DASHES[2]}
LEVELS = (("#AAAAAA", "v"), ("#777777", "s"), ("#444444", "D"), ("#000000", "^"))  # of those
PANELS_ACROSS = 3
MOST_PANELS, MOST_SERIES = 30, 60  # in a figure, and in a panel
MARKS_ALONG = 6  # on one curve
TAG_SIZE = 0.18, 0.12  # about, as shares of a panel's width and height
LETTER_WIDTH, KEY_WIDTH, LINE_HEIGHT = 0.058, 0.55, 0.145  # inches, in the legend


@dataclass(frozen=True)
class Series:
    name: str  # which decides its colour
    label: str
    x: Floats
    y: Floats  # (seed, x)
    form: Literal["curve", "points", "hollow", "flat", "solvers", "floor"] = "curve"
    diverges: bool = False  # after its last point
    tags: Sequence[str] = ()  # for each point
    margins: Floats | None = None  # the standard error of each
    initials: Sequence[str] = ()  # what the tags' letters stand for

    @classmethod
    def of(cls, entry: Entry, x: Any, y: Any, **more: Any) -> Self:
        return cls(entry.name, entry.label, np.array(x, float), np.array(y, float), **more)


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    is_log_x: bool = False
    x_ticks: Sequence[float] = field(default_factory=list)
    x_names: Sequence[str] = ()  # of the places 0, 1, …


class Pens:
    """Each model keeps its colour, marker and dashes through all figures."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._pens: dict[str, tuple[str, str, Any]] = {}
        self._free = zip(cycle(product(DASHES, COLOURS)), cycle(MARKERS))
        for entry in entries:
            if entry.row.is_reference and entry.name in CLASSICAL:
                self._pens[entry.name] = CLASSICAL[entry.name]
            elif entry.row.is_reference and (dashes := SOLVERS.get(entry.row.model)):
                level = entry.row.runs[0].chosen.get("refinements", -1)
                if level in range(len(LEVELS)):
                    self._pens[entry.name] = *LEVELS[int(level)], dashes
            self._pen(entry.name)

    def _pen(self, name: str) -> tuple[str, str, Any]:
        if name not in self._pens:
            (dashes, colour), marker = next(self._free)
            self._pens[name] = colour, marker, dashes
        return self._pens[name]

    def __call__(self, series: Series) -> dict[str, Any]:
        if series.form == "solvers":
            return {"color": "black", "marker": "o", "markersize": 2.5, "linewidth": 0.9}
        if series.form == "floor":
            return {"color": "#DDDDDD", "linewidth": 4, "zorder": 1}
        colour, marker, dashes = self._pen(series.name)
        pen = {"color": colour, "marker": marker, "linestyle": dashes}
        changes: dict[str, dict[str, Any]] = {
            "curve": {"markersize": 3.2},
            "points": {"linestyle": "none", "markersize": 5},
            "hollow": {"linestyle": "none", "markersize": 5, "markerfacecolor": "white"},
            "flat": {"marker": "none", "linewidth": 1},
        }
        return pen | changes[series.form]


def figure_of(charts: Sequence[Chart], pens: Pens) -> Figure:
    """A column wide for one panel, and a page wide for more."""
    panels, charts = len(charts), list(map(_legible, charts[:MOST_PANELS]))
    across = 2 if len(charts) == 4 else min(len(charts), PANELS_ACROSS)
    down = math.ceil(len(charts) / across)
    drawn = [series for chart in charts for series in chart.series]
    initials = ", ".join(sorted({one for series in drawn for one in series.initials}))
    keys = {x.label + f" ({initials})" * bool(initials and x.tags): pens(x) for x in drawn}
    if any(series.diverges for series in drawn):
        keys["diverges next"] = {"color": "black", "marker": "x", "linestyle": "none"}
    if any(series.form == "hollow" for series in drawn):
        keys = {label: pen | {"markerfacecolor": pen["color"]} for label, pen in keys.items()}
        hollow = {"marker": "o", "linestyle": "none", "markerfacecolor": "white"}
        keys["hollow: with preparation"] = {"color": "black", **hollow}
    width = COLUMN_WIDTH if len(charts) == 1 and len(keys) <= 12 else PAGE_WIDTH
    labels = [as_text(label, int((width - KEY_WIDTH) / LETTER_WIDTH)) for label in keys]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    columns = max(int(width / (KEY_WIDTH + LETTER_WIDTH * longest)), 1)
    lines = math.ceil(sum(1 + label.count("\n") for label in labels) / columns)
    height = down * min(0.62 * width / across + 0.45, 3.4) + LINE_HEIGHT * lines + 0.1
    figure = Figure(figsize=(width, height), layout="constrained")
    if panels > len(charts):
        figure.suptitle(f"The first {len(charts)} of {panels:,} panels. Choose with --tasks.")
    for place, chart in enumerate(charts):
        axes = figure.add_subplot(down, across, place + 1)
        _draw(axes, chart, pens)
        axes.set_title(as_text(chart.title, int(14 * width / across)))
        if place % across == 0 or chart.y_label != charts[place - 1].y_label:
            axes.set_ylabel(as_text(chart.y_label))
    figure.legend(
        [Line2D([], [], **pen) for pen in keys.values()],
        labels,
        loc="outside lower center",
        ncols=math.ceil(len(keys) / math.ceil(len(keys) / columns)),
        handlelength=2.6,
        columnspacing=1.2,
    )
    return figure


def _legible(chart: Chart) -> Chart:
    """With the solvers' curve, and the models whose errors end lowest."""
    models = [series for series in chart.series if series.form != "solvers"]
    if len(models) <= MOST_SERIES:
        return chart
    worst = sorted(models, key=lambda x: x.y[:, -1].mean() if x.y.size else math.inf)[MOST_SERIES:]
    dropped = set(map(id, worst))
    title = f"{chart.title}: the best {MOST_SERIES} of {len(models):,}"
    return replace(chart, title=title, series=[x for x in chart.series if id(x) not in dropped])


def _draw(axes: Axes, chart: Chart, pens: Pens) -> None:
    for series in chart.series:
        _draw_series(axes, series, pens(series))
    if is_tagged := any(series.tags for series in chart.series):
        axes.margins(0.24, 0.15)
    values = np.concatenate([series.y.ravel() for series in chart.series])
    if (values > 0).any() and not (values < 0).any():
        axes.set_yscale("log", nonpositive="mask")
        _plain_ticks(axes.yaxis)
    if chart.is_log_x:
        axes.set_xscale("log")
        _plain_ticks(axes.xaxis)
    else:
        axes.xaxis.set_major_locator(
            MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        )
    if chart.x_ticks:
        axes.set_xticks(chart.x_ticks, [f"{x:,.0f}" for x in chart.x_ticks])
        axes.set_xticks([], minor=True)
    if chart.x_names:
        axes.set_xticks(range(len(chart.x_names)), [x.replace(" ", "\n") for x in chart.x_names])
    axes.set_xlabel(as_text(chart.x_label))
    axes.grid()
    if is_tagged:
        _tag_points(axes, chart)


def _draw_series(axes: Axes, series: Series, pen: dict[str, Any]) -> None:
    """The mean over seeds, with their range."""
    x, y, colour = series.x, series.y.mean(axis=0), pen["color"]
    low, high, label = series.y.min(axis=0), series.y.max(axis=0), as_text(series.label)
    if series.form == "flat":
        axes.axhline(y[0], label=label, **pen)
        return
    if series.form == "curve":
        every = math.ceil(len(x) / MARKS_ALONG) if len(x) > 2 * MARKS_ALONG else 1
        pen = pen | {"markevery": slice(None, None, -every)}
        axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
    elif len(series.y) > 1:
        axes.vlines(x, low, high, color=colour, linewidth=0.8)
    if series.margins is not None:
        ends = np.maximum(y - series.margins, y / 10), y + series.margins
        axes.vlines(x, *ends, color=colour, linewidth=0.6)
    axes.plot(x, y, label=label, **pen)
    if series.diverges:
        axes.plot(x[-1:], y[-1:], "x", color=colour, markersize=7)


def _tag_points(axes: Axes, chart: Chart) -> None:
    """Below the solvers' curve, and clear of it. Where a model's mark is in the way, above it."""
    axes.autoscale_view()
    to_panel = (axes.transScale + axes.transLimits).transform
    places = [np.c_[series.x, series.y.mean(axis=0)] for series in chart.series]
    marks = to_panel(np.concatenate(places))
    for series, points in zip(chart.series, places, strict=True):
        for tag, point in zip(series.tags, points, strict=False):
            across, up = (1 if tag == series.tags[-1] else -1), -1
            gaps = (marks - to_panel(point)) * (across, up)
            if ((gaps > 0) & (gaps < TAG_SIZE)).all(axis=1).any():
                across = up = 1
            text = axes.annotate(as_text(tag), point, (0, 3 * up), textcoords="offset points")
            text.set(fontsize=6, ha="left" if across > 0 else "right")
            text.set(va="bottom" if up > 0 else "top")


def _plain_ticks(axis: Any) -> None:
    """Over few decades, 0.2, 0.5 and 1 read better than powers of ten."""
    low, high = axis.get_view_interval()
    if high < 200 * low:
        steps = (1, 2, 5) if high > 6 * low else (1, 1.5, 2, 3, 4, 6, 8)
        axis.set_major_locator(LogLocator(subs=steps) if high > 2.2 * low else MaxNLocator(5))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())
