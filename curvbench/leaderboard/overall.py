"""The rank over a suite: the geometric mean of a model's errors, relative to a fixed reference.

A model's figure rests on its own scores alone, so no other model can change its order.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from curvbench.evaluation.results.grouping import OF_THE_TASK, group, model_key
from curvbench.evaluation.results.record import Result
from curvbench.evaluation.suites import SUITES
from curvbench.leaderboard.ranking import UNTESTED, Table, ranks
from curvbench.leaderboard.rows import NOT_RUN, Row, labels
from curvbench.leaderboard.text import listed, spans
from curvbench.leaderboard.uncertainty import NoisyScore, geometric_mean, ties_among
from curvbench.scoring.metrics import METRICS


class SuiteTables(NamedTuple):
    key: str
    name: str
    tasks: Sequence[str] = ()


# In the order shown. A narrower suite ranks the models that cannot, or did not, run a wider one.
RANKED_SUITES = (
    SuiteTables("core", "Core suite", SUITES["core"].tasks),
    SuiteTables("paper", "Papers' suite", SUITES["paper"].tasks),
    SuiteTables("wrinkle", "Wrinkle tasks", SUITES["wrinkle"].tasks),
    SuiteTables("flat", "Flat suite", SUITES["flat"].tasks),
    SuiteTables("grid", "Flat tasks on a grid", ("flat/darcy", "flat/navier-stokes")),
)


@dataclass(frozen=True)
class Cell:
    table: Table
    row: Row | None = None
    absence: str = NOT_RUN  # why there is no row

    @cached_property
    def score(self) -> float | None:
        return self.row.mean(self.table.ranked_by) if self.row else None

    @property
    def estimate(self) -> NoisyScore | None:
        return self.row.estimates.get(self.table.ranked_by) if self.row else None

    @property
    def text(self) -> str:
        return self.table.verdict(self.row) if self.row else self.absence

    def by(self, metric: str) -> "Cell":
        table = self.table.by(metric)
        twins = (row for row in table.rows if self.row and row.runs is self.row.runs)
        return Cell(table, next(twins, None), self.absence)


@dataclass(eq=False)
class Standing:
    label: str
    cells: list[Cell]
    # These depend on the other models, and the suite's ranking fills them in.
    rank: int | None = None
    ties: list["Standing"] | None = field(default=None, repr=False)  # None if it cannot be tested

    @property
    def rows(self) -> list[Row]:
        return [cell.row for cell in self.cells if cell.row]

    @property
    def scores(self) -> list[float]:
        return [cell.score for cell in self.cells if cell.score is not None]

    @property
    def finished(self) -> int:
        return len(self.scores)

    @property
    def relative_error(self) -> float | None:
        """None unless it has a score on every task."""
        if self.finished < len(self.cells):
            return None
        if not all(self.scores):
            return 0.0
        mean = math.fsum(map(math.log, self.scores)) / len(self.cells)
        return math.exp(mean - math.log(reference_score(self.cells[0].table.ranked_by)))

    @cached_property
    def estimate(self) -> NoisyScore | None:
        """Of the relative error, if every task's score has one."""
        tasks = [cell.estimate for cell in self.cells if cell.estimate]
        if self.relative_error is None or len(tasks) < len(self.cells):
            return None
        return geometric_mean(self.relative_error, tasks)

    @property
    def interval_text(self) -> str:
        return self.estimate.text if self.estimate else ""

    @property
    def seeds(self) -> str:
        counts = sorted({len(row.runs) for row in self.rows if row.rank})
        return "–".join(map(str, counts[:1] + counts[1:][-1:]))

    @property
    def ties_text(self) -> str:
        return UNTESTED if self.ties is None else spans(other.rank or 0 for other in self.ties)

    @property
    def model(self) -> str:
        return self.rows[0].model if self.rows else self.label

    @property
    def has_one_seed(self) -> bool:
        return any(row.has_one_seed for row in self.rows)

    @property
    def is_yours(self) -> bool:
        return any(row.is_yours for row in self.rows)

    @property
    def is_ours(self) -> bool:
        return any(row.is_ours for row in self.rows)

    @property
    def is_reference(self) -> bool:
        return not self.rows or self.rows[0].is_reference


@dataclass(frozen=True)
class SuiteRanking:
    """One suite, in one budget class."""

    suite: SuiteTables
    budget_class: str | None
    tables: list[Table]
    standings: list[Standing]  # best first, and then the unranked

    @property
    def title(self) -> str:
        return self.suite.name + (f" · budget {self.budget_class}" if self.budget_class else "")

    @property
    def ranked_by(self) -> str:
        return self.tables[0].ranked_by

    @property
    def metrics(self) -> list[str]:
        """Those that every task has."""
        first, *others = (table.scored_metrics for table in self.tables)
        return [name for name in first if all(name in metrics for metrics in others)]

    @property
    def ranked(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.rank]

    @property
    def unranked(self) -> list[Standing]:
        return [standing for standing in self.standings if not standing.rank]

    @cached_property
    def lowest(self) -> list[float | None]:
        """Each task's, whether or not its model is ranked."""
        columns = zip(*(standing.cells for standing in self.standings), strict=True)
        return [min((c.score for c in x if c.score is not None), default=None) for x in columns]

    @property
    def remarks(self) -> Iterator[str]:
        """First place must not be taken for the best on every task."""
        for standing in self.unranked if self.ranked else ():
            cells = zip(standing.cells, self.lowest, strict=True)
            best = (c.table for c, x in cells if x is not None and c.score == x)
            if won := [table.task for table in best if not table.has_too_few_units]:
                yield f"{standing.label} is unranked, but has the lowest error on {listed(won)}."

    def by(self, metric: str) -> "SuiteRanking":
        standings = [Standing(s.label, [c.by(metric) for c in s.cells]) for s in self.standings]
        return replace(
            self, tables=[t.by(metric) for t in self.tables], standings=_ranked(standings)
        )


def reference_score(metric: str) -> float:
    """What a metric gives the trivial prediction that it is relative to, on any task."""
    return 100 if (known := METRICS.get(metric.partition("/")[0])) and known.is_pooled else 1


def budget_classes_in(tables: Sequence[Table]) -> Sequence[str | None]:
    """The commonest first. Classical models alone have none."""
    counts = Counter(run.division for table in tables for run in table.runs if run.division)
    return sorted(counts, key=lambda budget_class: (-counts[budget_class], budget_class)) or [None]


def suite_rankings(tables: Sequence[Table]) -> list[SuiteRanking]:
    return [
        _suite_ranking(suite, budget_class, members, tables)
        for place, budget_class in enumerate(budget_classes_in(tables))
        for suite, members in _suites(
            _tasks(tables, budget_class), budget_class, is_usual=not place
        )
    ]


def _tasks(tables: Sequence[Table], budget_class: str | None) -> list[Table]:
    """A dataset counts once anything that belongs in the class was run on it, if only `fem`.
    Otherwise a model could take a bad task out of the count by leaving it out."""
    datasets = group(tables, lambda table: table.fingerprint)
    chosen = (
        next((t for t in alike if t.budget_class == budget_class), alike[0]) for alike in datasets
    )
    return [table for table in chosen if _rows(table, budget_class)]


def _suites(
    tasks: Sequence[Table], budget_class: str | None, is_usual: bool
) -> Iterator[tuple[SuiteTables, list[Table]]]:
    """Each named suite whose tasks are all there, and then the remaining tasks of each kind.

    Stray runs under another budget, beside `fem` on every task, make no ranking.
    """
    own = {table for table in tasks if table.budget_class == budget_class or not budget_class}
    found, covered = {}, set[Table]()
    for suite in sorted(RANKED_SUITES, key=lambda suite: len(suite.tasks)):
        members = [table for name in suite.tasks for table in tasks if table.runs[0].task == name]
        is_whole = {table.runs[0].task for table in members} == set(suite.tasks)
        entered = own.intersection(members)
        if is_whole and (is_usual or (len(entered) > 1 and entered - covered)):
            found[suite] = members
            covered |= set(members)
    yield from ((suite, found[suite]) for suite in RANKED_SUITES if suite in found)
    for kind in group((table for table in tasks if table not in covered), lambda t: t.rules):
        if len(own.intersection(kind)) > 1:
            name = kind[0].rules.title.lower()
            other = "other " * any(table.rules == kind[0].rules for table in covered)
            yield SuiteTables(f"{name}-tasks", f"{len(kind)} {other}{name} tasks"), kind


def _rows(table: Table, budget_class: str | None) -> list[Row]:
    return [row for row in table.rows if row.runs[0].division in (budget_class, None)]


def _suite_ranking(
    suite: SuiteTables, budget_class: str | None, tasks: list[Table], everywhere: Sequence[Table]
) -> SuiteRanking:
    entries = [(table, row) for table in tasks for row in _rows(table, budget_class)]
    key = model_key((row.runs[0] for _, row in entries), OF_THE_TASK)
    models = group(entries, lambda entry: key(entry[1].runs[0]))
    names = labels([[run for _, row in e for run in row.runs] for e in models], OF_THE_TASK)
    standings = []
    # Rows come best first, so of two files of predictions under one name, the worse counts.
    for name, rows in zip(names, map(dict, models), strict=True):
        apart = _datasets_of(next(iter(rows.values())).runs[0], everywhere, key)
        absences = ("ranks apart" if table.fingerprint in apart else NOT_RUN for table in tasks)
        standings.append(Standing(name, list(map(Cell, tasks, map(rows.get, tasks), absences))))
    present = {standing.model for standing in standings if standing.is_reference}
    absent = [name for name in tasks[0].references if name not in present]
    standings += [Standing(name, list(map(Cell, tasks))) for name in absent]
    return SuiteRanking(suite, budget_class, tasks, _ranked(standings))


def _datasets_of(
    first: Result, tables: Sequence[Table], key: Callable[[Result], Hashable]
) -> set[str]:
    """On some tasks the same model may have passed the ceiling, and so stand in another table."""
    namesakes = (run for table in tables for run in table.runs if run.model == first.model)
    return {run.fingerprint for run in namesakes if key(run) == key(first)}


def _ranked(standings: Sequence[Standing]) -> list[Standing]:
    errors = {s: error for s in standings if (error := s.relative_error) is not None}
    for standing, place in zip(errors, ranks(list(errors.values())), strict=True):
        standing.rank = place
    for standing, tied in ties_among({s: s.estimate for s in errors if s.estimate}).items():
        standing.ties = tied
    return sorted(standings, key=lambda s: (s.rank or math.inf, -s.finished, not s.rows, s.label))
