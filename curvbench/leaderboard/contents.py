"""What a report says, whatever its form."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from curvbench.leaderboard import legends
from curvbench.leaderboard.loading import Archive, load
from curvbench.leaderboard.overall import League, leagues
from curvbench.leaderboard.papers import PaperTable, paper_tables
from curvbench.leaderboard.ranking import Table, rank


@dataclass(frozen=True)
class Contents:
    archive: Archive
    tables: list[Table]
    leagues: list[League]

    @classmethod
    def gather(cls, folder: Path | None, with_published: bool) -> Self:
        archive = load(folder, with_published)
        tables = rank(archive.runs, archive.yours)
        # A user's own dataset would put every published model last.
        counted = {run.fingerprint for run in archive.published or archive.runs}
        overall = leagues([table for table in tables if table.fingerprint in counted])
        return cls(archive, tables, [league for league in overall if _own_tasks(league) > 1])

    @property
    def machines(self) -> dict[str, str]:
        return self.tables[0].machines

    def disclosures(self, tables: list[Table]) -> list[str]:
        is_among = any(run.model == "curvformer" for table in tables for run in table.runs)
        return [legends.OUR_MODEL] * is_among

    @property
    def focus(self) -> list[Table]:
        """The tables that hold the user's runs; all of them, if none stand out."""
        own = [table for table in self.tables if any(row.is_yours for row in table.rows)]
        return own or self.tables

    def papers_on(self, tables: list[Table]) -> list[PaperTable]:
        return [paper for paper in paper_tables() if any(paper.concerns(t.task) for t in tables)]


def _own_tasks(league: League) -> int:
    """One stray run under another budget, beside `fem` on every task, makes no league."""
    return sum(table.division == league.division for table in league.tables)
