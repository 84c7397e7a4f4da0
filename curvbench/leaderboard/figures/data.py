"""Error against the number of training trajectories."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest

import numpy as np

from curvbench.core.errors import CurvbenchError, warn
from curvbench.core.text import printable
from curvbench.datasets.reader import Dataset
from curvbench.datasets.schema import Split
from curvbench.evaluation.results.record import Result
from curvbench.generators.tasks import task_recipe
from curvbench.leaderboard.figures.chart import Chart, Series
from curvbench.leaderboard.figures.entries import Entry, Task, train_size

MOST_TICKS = 7


def charts(task: Task) -> Iterator[Chart]:
    """A model that was run on all the data and no other amount is a point; a solver is a level."""
    if not any(train_size(row) for entry in task.entries for row in entry.rows):
        return
    has_whole = any(not (train_size(x.row) or _is_solver(x)) for x in task.entries)
    whole = _training_trajectories(task.table.runs) if has_whole else None
    series = []
    for entry in task.entries:
        scores = {
            train_size(row) or whole: x for row in entry.rows if (x := row.values(task.metric))
        }
        if _is_solver(entry) and scores:
            level = np.mean(entry.row.values(task.metric) or np.nan).reshape(1, 1)
            series.append(Series(entry.name, entry.name, np.ones(1), level, "flat"))
        elif sizes := sorted(size for size in scores if size):
            seeds = zip_longest(*(scores[size] for size in sizes), fillvalue=np.nan)
            y = np.ma.masked_invalid(list(seeds))  # Sizes may differ in their number of seeds.
            series.append(Series(entry.name, entry.name, np.array(sizes), y))
    sizes = sorted({x for one in series if one.form != "flat" for x in one.x})
    ticks = sizes if len(sizes) <= MOST_TICKS else []
    yield Chart(
        task.table.task, "training trajectories", f"test {task.metric}", series, True, ticks
    )


def _is_solver(entry: Entry) -> bool:
    """It learns nothing from the training data."""
    return entry.row.is_reference and entry.row.runs[0].model != "linear"


def _training_trajectories(runs: list[Result]) -> int | None:
    for run in runs:
        with suppress(CurvbenchError):
            data = task_recipe(run.task) if run.data is None else Dataset(run.data)
            identity = data.header if isinstance(data, Dataset) else data
            if identity.fingerprint == run.fingerprint:
                return int(np.sum(np.array(data.split) == Split.TRAIN))
    warn(
        f"The dataset of {printable(runs[0].task)} is not where it was, so its size is unknown, "
        "and the figure of error against data leaves out the runs without --train-size."
    )
    return None
