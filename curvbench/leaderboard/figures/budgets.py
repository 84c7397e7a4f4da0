"""Error against the amount of data, of steps, of parameters, or of time to train."""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from curvbench.leaderboard.figures.chart import Chart, Series
from curvbench.leaderboard.figures.entries import Task
from curvbench.leaderboard.sweeps import Curve

MOST_TICKS = 7
ASKED_FOR = ("data", "steps")  # Their amounts are those that the user gave, and make good ticks.


def charts(axis: str, task: Task) -> Iterator[Chart]:
    sweeps = [sweep for sweep in task.sweeps if sweep.axis == axis]
    for sweep in sweeps:
        curves = (x for x in sweep.curves if all(row.values(task.metric) for row in x.rows))
        series = [_series(curve, task.metric) for curve in curves]
        amounts = sorted({amount for curve in sweep.curves for amount in curve.amounts})
        ticks = amounts if axis in ASKED_FOR and len(amounts) <= MOST_TICKS else []
        title = task.table.heading + f", on {sweep.machine}" * bool(sweep.machine and sweeps[1:])
        yield Chart(title, sweep.unit, f"test {task.metric}", series, True, ticks)


def _series(curve: Curve, metric: str) -> Series:
    if not curve.amounts:
        level = np.full((1, 1), curve.rows[0].mean(metric))
        return Series(curve.name, curve.label, np.ones(1), level, "flat")
    seeds = zip_longest(*(row.values(metric) for row in curve.rows), fillvalue=np.nan)
    y = np.ma.masked_invalid(list(seeds))  # Amounts may differ in their number of seeds.
    return Series(curve.name, curve.label, np.array(curve.amounts), y)
