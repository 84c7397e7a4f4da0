"""Errors through training, and through a rollout."""

from collections.abc import Iterator

import numpy as np

from curvbench.evaluation.results.grouping import group
from curvbench.evaluation.results.record import Result, is_count
from curvbench.leaderboard.figures.chart import Chart, Series
from curvbench.leaderboard.figures.entries import Task
from curvbench.leaderboard.probing import Probed, rollouts_of


def validation(task: Task) -> Iterator[Chart]:
    return _history(task, "validation", f"validation {task.table.ranked_by}")


def loss(task: Task) -> Iterator[Chart]:
    return _history(task, "loss", "training loss")


def rollout(task: Task) -> Iterator[Chart]:
    """A panel for each length of the probe, since each has its own trajectories."""
    for probe in rollouts_of(entry.row for entry in task.entries):
        series = []
        for entry in task.entries:
            probed = Probed(entry.row, probe)
            if mean := probed.curve:
                seeds = [curve.errors[: len(mean.errors)] for curve in probed.seeds_curves]
                steps, diverges = 1 + np.arange(len(mean.errors)), mean.diverged_at is not None
                series.append(Series.of(entry, steps, seeds, diverges=diverges))
        title = task.table.heading + f", {probe}" * (probe != "rollout")
        yield Chart(title, "rollout step", task.table.rules.curve, series)


def _history(task: Task, part: str, y_label: str) -> Iterator[Chart]:
    """Runs that count epochs and runs that count steps share no axis."""
    trained = [entry for entry in task.entries if all(_curve(run, part) for run in entry.row.runs)]
    for entries in group(trained, lambda entry: _steps(entry.row.runs[0]) is None):
        series = []
        for entry in entries:
            curves = [_curve(run, part) for run in entry.row.runs]
            rounds, steps = min(map(len, curves)), _steps(entry.row.runs[0])
            x = (steps or rounds) * (1 + np.arange(rounds)) // rounds
            series.append(Series.of(entry, x, [curve[:rounds] for curve in curves]))
        yield Chart(task.table.heading, "optimiser step" if steps else "epoch", y_label, series)


def _curve(run: Result, part: str) -> list[float | None]:
    return (run.history or {}).get(part, [])


def _steps(run: Result) -> int | None:
    return steps if is_count(steps := run.settings.get("train_steps")) else None
