"""Each task's models, as the figures draw them."""

import math
from dataclasses import dataclass

from curvbench.leaderboard.compared import by_dataset, compared_models, datasets_of, rows_on
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.ranking import Table
from curvbench.leaderboard.rows import Row
from curvbench.leaderboard.sweeps import Sweep, sweeps_on, train_size


@dataclass(frozen=True)
class Entry:
    """One model on one task."""

    name: str
    row: Row  # with the most training data

    @property
    def label(self) -> str:
        return self.name + (f" [train size {size}]" if (size := train_size(self.row)) else "")


@dataclass(frozen=True)
class Task:
    table: Table  # any of the dataset's
    metric: str
    entries: list[Entry]
    references: list[Row]  # chosen or not
    sweeps: list[Sweep]


def tasks_of(contents: Contents) -> list[Task]:
    tables = datasets_of(contents)
    models = compared_models(rows_on(tables, contents, sizes_too=True), lambda _: ["train_size"])
    if not contents.selection.models:  # The user's own get the first colours.
        models.sort(key=lambda model: not model.rows[0].is_yours)
    entered, swept, tasks = by_dataset(models), sweeps_on(tables, contents, share_names=True), []
    for table in tables:
        entries = [
            Entry(model.name, max(reversed(rows), key=lambda row: train_size(row) or math.inf))
            for model in entered[table.scored_as]
            if (rows := [row for row in model.rows if row.rank])
        ]
        metric, references = (
            contents.selection.error_or(table.ranked_by),
            contents.references_on(table),
        )
        tasks.append(Task(table, metric, entries, references, swept[table.scored_as]))
    return tasks
