"""Each task's models, with their runs on every amount of training data."""

import math
from dataclasses import dataclass

from curvbench.evaluation.results.record import is_count
from curvbench.leaderboard.compared import compared_models, datasets_of
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.ranking import Table
from curvbench.leaderboard.rows import Row


@dataclass(frozen=True)
class Entry:
    """One model on one task."""

    name: str
    rows: list[Row]  # by the amount of training data

    @property
    def row(self) -> Row:
        return self.rows[-1]

    @property
    def label(self) -> str:
        """Of `row`."""
        return self.name + (f" [train size {size}]" if (size := train_size(self.row)) else "")


@dataclass(frozen=True)
class Task:
    table: Table  # any of the dataset's
    metric: str
    entries: list[Entry]
    references: list[Row]  # chosen or not


def train_size(row: Row) -> int | None:
    return size if is_count(size := row.runs[0].settings.get("train_size")) else None


def tasks_of(contents: Contents) -> list[Task]:
    models, tasks = compared_models(contents, sizes_together=True), []
    if not contents.selection.models:  # The user's own get the first colours.
        models.sort(key=lambda model: not model.rows[0].is_yours)
    for table in datasets_of(contents):
        entries = [
            Entry(model.name, sorted(rows, key=lambda row: train_size(row) or math.inf))
            for model in models
            if (rows := [row for row in model.on(table) if row.rank])
        ]
        metric = contents.selection.error_or(table.ranked_by)
        tasks.append(Task(table, metric, entries, contents.references_on(table)))
    return tasks
