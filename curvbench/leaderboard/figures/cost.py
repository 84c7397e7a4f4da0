"""Error against the time to predict, with the work–precision curve of the classical solvers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from curvbench.evaluation.probes.work_precision import unbeaten
from curvbench.evaluation.results.grouping import group
from curvbench.leaderboard.figures.chart import Chart, Series
from curvbench.leaderboard.figures.entries import Entry, Task
from curvbench.leaderboard.hardware import host_of
from curvbench.leaderboard.rows import Row
from curvbench.leaderboard.timing import Clock, is_on_gpu, solver_name, tag_of

SOLVERS = "classical solvers"


class CostPoint(NamedTuple):
    milliseconds: float
    errors: Sequence[float]  # one a seed
    host: str
    is_probed: bool


def charts(task: Task) -> Iterator[Chart]:
    """A panel for each machine. The clock puts all probed times on one of them."""
    rows = [entry.row for entry in task.entries]
    if not (clock := Clock(rows)).solvers:  # A solver that was not chosen may have been probed.
        clock = Clock(rows + task.references)
    solvers = _solvers(task, clock)
    timed = [(entry, x) for entry in task.entries if (x := _point(entry.row, task.metric, clock))]
    panels = group(timed, lambda pair: pair[1].host)
    for panel in panels:
        host = panel[0][1].host
        levels = {name: point for name, point in solvers.items() if point.host == host}
        series = [
            _series(x, point, clock) for x, point in panel if solver_name(x.row) not in levels
        ]
        title = task.table.heading + f", on {host}" * (len(panels) > 1)
        labels = "time to predict a frame (ms)", f"test {task.metric}"
        yield Chart(title, *labels, series + _work_precision_curve(levels), is_log_x=True)


def _point(row: Row, metric: str, clock: Clock) -> CostPoint | None:
    time, errors = clock.time(row), row.values(metric)
    if not (time and time.seconds and errors):
        return None
    host = time.machine if time.is_probed else host_of(row.timed_runs[0])
    return CostPoint(1000 * time.seconds, errors, host, time.is_probed)


def _solvers(task: Task, clock: Clock) -> dict[str, CostPoint]:
    """Chosen or not. A probe records their errors in one metric; any other needs their own runs."""
    named = ((name, row) for row in task.references if (name := solver_name(row)))
    own = {name: x for name, row in named if (x := _point(row, task.metric, clock))}
    probed = {
        name: CostPoint(1000 * time.seconds, [error], time.machine, True)
        for name, time in clock.solvers.items()
        if (error := clock.errors.get((name, task.metric))) is not None
    }
    return probed | {name: x for name, x in own.items() if name in (clock.solvers or own)}


def _series(entry: Entry, point: CostPoint, clock: Clock) -> Series:
    """The legend says if it had more than the solvers' one thread. A race gives it no more."""
    row, is_raced = entry.row, point.is_probed and clock.levels
    threads = 1 if is_raced else (row.timed_runs or row.runs)[0].hardware.get("threads") or 1
    means = ", on a GPU" if is_on_gpu(row) else f", {threads} threads" * (threads > 1)
    is_odd = clock.solvers and not point.is_probed
    form: Literal["points", "hollow"] = "hollow" if is_odd else "points"
    x, y = np.array([point.milliseconds]), np.array(point.errors)[:, None]
    return Series(entry.name, entry.label + means, x, y, form)


def _work_precision_curve(solvers: Mapping[str, CostPoint]) -> list[Series]:
    """A line through those that no other beats in both time and error. The rest stand alone."""
    places = {name: (x.milliseconds, float(np.mean(x.errors))) for name, x in solvers.items()}
    names = sorted(places, key=places.__getitem__)
    best = [names[i] for i in unbeaten(*([places[x][axis] for x in names] for axis in (0, 1)))]
    beaten = [[name] for name in names if name not in best]
    lines = [(tags, np.array([places[tag] for tag in tags]).T) for tags in (best, *beaten) if tags]
    initials = [f"{tag_of(x)[0]}: {x.rpartition(' ')[0]}" for x in names if x != tag_of(x)]
    return [
        Series(
            SOLVERS, SOLVERS, x, y[None], "solvers", tags=[*map(tag_of, tags)], initials=initials
        )
        for tags, (x, y) in lines
    ]
