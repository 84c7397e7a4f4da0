"""What the terminal shows of a report: the user's tables, and no more than fits."""

from collections.abc import Iterator
from dataclasses import replace

from curvbench.leaderboard import legends
from curvbench.leaderboard.chosen import chosen_table
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.ranking import COLD_SPEEDUP, SPEEDUP, SPEEDUP_INTERVAL, Table
from curvbench.leaderboard.text_tables import TextTable, brief_table, overall_tables, task_table

WIDE = 170  # columns, enough for every metric and time


def sheets(contents: Contents, width: int) -> Iterator[TextTable]:
    if contents.selection:
        yield chosen_table(contents)
        return
    archive = contents.archive
    if archive.yours or not archive.published or not contents.leagues:
        for table in contents.focus:
            sheet = _fitted(table, width)
            yield replace(sheet, notes=[*sheet.notes, *_hints(contents, table)])
    for league in contents.leagues:
        if archive.yours and sum(table in contents.focus for table in league.tables) < 2:
            continue
        for sheet in overall_tables(league, ()):
            if lines := [line for line in sheet.lines if line.is_yours or not archive.yours]:
                yield replace(sheet, title=f"Overall: {sheet.title}", lines=lines)


def _fitted(table: Table, width: int) -> TextTable:
    if table.clock.levels:  # A race has too many metrics for any terminal, and speed is its point.
        sheet = brief_table(table, (SPEEDUP, SPEEDUP_INTERVAL, COLD_SPEEDUP))
        return replace(sheet, notes=[*sheet.notes, legends.SPEEDUP])
    if width < WIDE:
        return brief_table(table)
    sheet, used = task_table(table), {row.machine for row in table.rows}
    machines = [f"Machine {x}: {name}." for name, x in table.machines.items() if name in used]
    return replace(sheet, notes=[*sheet.notes, *machines])


def _hints(contents: Contents, table: Table) -> Iterator[str]:
    if not contents.archive.yours:
        return
    published = [run for run in contents.archive.published if run.fingerprint == table.fingerprint]
    divisions = sorted({run.division for run in published if run.division})
    if not published:
        yield "No published run is on these data, so they count in no overall rank."
    elif divisions and table.division not in divisions:
        yield f"The published networks rank apart, under budget {' or '.join(divisions)}."
    for row in table.rows:
        if row.is_yours and row.rank and not table.has_too_few_units:
            yield f"{row.label} ranks {row.rank} of {table.last_place}."
