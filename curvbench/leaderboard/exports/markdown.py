"""The report as GitHub's Markdown."""

import re
from collections.abc import Iterable

from curvbench.core.text import printable
from curvbench.leaderboard import legends
from curvbench.leaderboard.chosen import chosen_table
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.findings import budget, findings
from curvbench.leaderboard.text_tables import (
    Line,
    TextTable,
    overall_tables,
    paper_table,
    task_table,
)

SIGNATURE = "<!-- Written by curvbench leaderboard. -->"
# An underscore within a word is plain. A colon, an @ or "www." could start a link or an emoji.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]")


def render(contents: Contents) -> str:
    parts = [SIGNATURE, "# curvbench leaderboard"]
    parts += [f"> {escape(problem)}" for problem in contents.archive.problems]
    if contents.selection:
        return "\n\n".join([*parts, _section(chosen_table(contents))]) + "\n"
    parts += [escape(" ".join([x.claim, *x.details])) for x in findings(contents)]
    parts += filter(None, [escape(budget(contents))])
    if contents.rankings:
        parts.append("## Overall")
        parts += [_section(x) for one in contents.rankings for x in overall_tables(one, one.tables)]
    parts += [
        "## Tasks",
        f"{legends.SCORES} {legends.TIES}",
        *contents.disclosures(contents.tables),
        *[legends.FLOOR] * any(table.floor for table in contents.tables),
    ]
    for table in contents.tables:
        parts += [_section(task_table(table)), f"Fingerprint {escape(table.fingerprint)}."]
    if contents.machines:
        shared = f" {legends.SHARED_MACHINES}" * bool(contents.archive.published)
        machines = (f"- {letter}: {escape(name)}" for name, letter in contents.machines.items())
        parts += ["## Machines", legends.TIMES + shared, "\n".join(machines)]
    if papers := contents.papers_on(contents.tables):
        parts += ["## The papers' own figures", *(_section(paper_table(p)) for p in papers)]
    return "\n\n".join(parts) + "\n"


def escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", printable(text).strip())


def _section(table: TextTable) -> str:
    rows = [
        _row(map(escape, table.headings)),
        _row(":--" if heading == "model" else "--:" for heading in table.headings),
    ]
    rows += [_row(_cell(line, heading) for heading in table.headings) for line in table.lines]
    return "\n\n".join([f"### {escape(table.title)}", *map(escape, table.notes), "\n".join(rows)])


def _cell(line: Line, heading: str) -> str:
    text, place = escape(line.marked.get(heading, "")), line.places.get(heading)
    if text and (line.is_yours or place == 1):
        return f"**{text}**"
    return f"<ins>{text}</ins>" if place == 2 else text  # GitHub drops <u>.


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
