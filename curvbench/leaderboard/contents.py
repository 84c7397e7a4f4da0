"""What a report says, whatever its form."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from curvbench.core.errors import CurvbenchError, warn
from curvbench.evaluation.archive import Archive, load
from curvbench.evaluation.results.choice import Names
from curvbench.evaluation.results.grouping import group, is_named
from curvbench.evaluation.results.record import Result
from curvbench.leaderboard import legends
from curvbench.leaderboard.overall import SuiteRanking, budget_classes_in, suite_rankings
from curvbench.leaderboard.papers import PaperTable, paper_tables
from curvbench.leaderboard.ranking import Table, rank
from curvbench.leaderboard.rows import Row, make_rows
from curvbench.leaderboard.selection import Selection
from curvbench.leaderboard.text import counted


@dataclass(frozen=True)
class Contents:
    archive: Archive
    tables: list[Table]
    rankings: list[SuiteRanking]
    selection: Selection = field(default_factory=Selection)

    @classmethod
    def gather(
        cls,
        folder: Path | None,
        with_published: bool,
        models: Names = (),
        tasks: Names = (),
        metric: Names = (),
    ) -> Self:
        archive = load(folder, with_published)
        if left_out := len(archive.validated):
            unranked = f"{counted(left_out, 'run')} of --validate-only"
            if not archive.runs:
                raise CurvbenchError(
                    f"{folder} holds only {unranked}, and a leaderboard ranks test scores. "
                    "Evaluate the settings that you chose, or read these with `read_results`."
                )
            warn(f"The leaderboard ranks test scores, so it leaves out {unranked}.")
        selection = Selection.among(archive.runs, models, tasks, metric)
        tables = rank(selection.of(archive.runs), archive.yours)
        tables = [replace(table, is_whole=not selection.models) for table in tables]
        return cls(archive, tables, suite_rankings(_counted(tables, archive)), selection)

    @cached_property
    def usual_class(self) -> str | None:
        return budget_classes_in(_counted(self.tables, self.archive))[0]

    @cached_property
    def usual_tables(self) -> list[Table]:
        tables = _counted(self.tables, self.archive)
        return [table for table in tables if table.budget_class == self.usual_class]

    @property
    def machines(self) -> dict[str, str]:
        return self.tables[0].machines

    def disclosures(self, tables: list[Table]) -> list[str]:
        """Which of their models are the benchmark's own, if any, and what another name hides."""
        ours = [row.runs[0] for table in tables for row in table.rows if row.is_ours]
        names = sorted({run.settings.get("model", run.model) for run in ours})
        variants = sorted({legends.variant(run) for run in ours if is_named(run)})
        return [" ".join([legends.our_models(names), *variants])] if names else []

    @cached_property
    def focus(self) -> list[Table]:
        """The tables that hold the user's runs; all, if none stand out or tasks were chosen."""
        own = [table for table in self.tables if any(row.is_yours for row in table.rows)]
        return own if own and not self.selection.tasks else self.tables

    @cached_property
    def _unbudgeted(self) -> dict[Hashable, list[Result]]:
        runs = (run for run in self.archive.runs if not run.budget_class)
        return {alike[0].scored_as: alike for alike in group(runs, lambda run: run.scored_as)}

    def references_on(self, table: Table) -> list[Row]:
        """The classical models' rows, even those that were not chosen."""
        rows = make_rows(self._unbudgeted.get(table.scored_as, ()), ())
        return [row for row in rows if row.is_reference]

    def papers_on(self, tables: list[Table]) -> list[PaperTable]:
        return [paper for paper in paper_tables() if any(paper.concerns(t.task) for t in tables)]


def _counted(tables: list[Table], archive: Archive) -> list[Table]:
    """Among the published results, a user's own dataset would leave every other model unranked."""
    published = {run.fingerprint for run in archive.published}
    tables = [table for table in tables if table.is_as_posed] or tables
    return [table for table in tables if table.fingerprint in published or not published]
