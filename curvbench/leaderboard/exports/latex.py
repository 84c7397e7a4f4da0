"""The user's tables for a paper, in booktabs. The file compiles alone, or can be \\input."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby
from unicodedata import normalize

from pylatexenc.latexencode import unicode_to_latex

from curvbench.leaderboard import legends
from curvbench.leaderboard.chosen import chosen_table
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.overall import SuiteRanking
from curvbench.leaderboard.ranking import Table
from curvbench.leaderboard.text_tables import (
    Line,
    TextTable,
    brief_table,
    matrix_table,
    overall_tables,
    paper_table,
)

SIGNATURE = "% Written by curvbench leaderboard."
OPENING = r"""
% Compile this file alone, or \input it into a document that loads booktabs and graphicx.
\def\curvbenchend{}
\expandafter\ifx\csname @nodocument\endcsname\relax\else
\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\def\curvbenchend{\end{document}}
\begin{document}
\fi
\providecommand{\resizebox}[3]{#3}
"""
ONLY_ALONE = r"""% The papers' own figures follow, unless this file is input.
\ifx\curvbenchend\empty\expandafter\endinput\fi
"""
# What fits on a page. Cells and titles must also keep TeX within its largest length.
MOST_LINES, MOST_TASKS = 45, 4
LONGEST_CELL, LONGEST_TITLE, LONGEST_NOTE = 100, 200, 1500
SECOND_METRICS = {
    "paper_l2": ("paper_h1", "rel_l2"),
    "field_l2": ("field_h1",),
    "unweighted_l2": ("unweighted_l2_displacement",),
}
WAITING_FLOATS = 16  # LaTeX holds back only so many.
# What pylatexenc spells truly, and without a further package or font encoding.
STANDARD = re.compile("(?![«»ÐðÞþĐđŊŋĄąĘęĮįŲųĦħĸĿŀŉŦŧŰű])[ -~¡-¬®-žΑ-ΡΣ-ω–—‘’“”…€−←→≤≥≈≠∞∂∇]")
# It would leave these to be misread, or take them from a font that may be a bitmap.
SPELLINGS = {
    **{letter: f"{{{letter}}}" for letter in "[*'"},
    "|": "$|$",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"$\dagger$",
    "·": r"$\cdot$",
}


def render(contents: Contents) -> str:
    tables = [chosen_table(contents)] if contents.selection else _tables(contents)
    own = [page for table in tables for page in _pages(table)]
    quoted = map(paper_table, [] if contents.selection else contents.papers_on(contents.focus))
    floats = [
        _float(page) + "\\clearpage\n" * (count % WAITING_FLOATS == 0)
        for count, page in enumerate([*own, *quoted], 1)
    ]
    floats.insert(len(own), ONLY_ALONE)
    return "\n".join([SIGNATURE + OPENING, *floats, "\\curvbenchend\n"])


def escape(text: str) -> str:
    """As ASCII that pdflatex sets without a package."""
    return re.sub("-(?=-)", "-{}", "".join(map(_spell, normalize("NFC", text))))


@cache
def _spell(letter: str) -> str:
    if letter in SPELLINGS:
        return SPELLINGS[letter]
    # A code point keeps names apart where no font is sure to have the letter.
    return unicode_to_latex(letter) if STANDARD.match(letter) else f"{{[U+{ord(letter):04X}]}}"


def _tables(contents: Contents) -> Iterator[TextTable]:
    focus = set(contents.focus)
    whole = {frozenset(x.tables) for x in contents.rankings if focus.issuperset(x.tables)}
    for ranking in contents.rankings:
        classes = ranking.budget_class, None
        shown = [x for x in ranking.tables if x in focus and x.budget_class in classes]
        # Part of a suite needs no table if it is the whole of a narrower one.
        if len(shown) > 1 and (shown == ranking.tables or frozenset(shown) not in whole):
            yield from _in_parts(ranking, shown, contents.disclosures(shown))
    for table in contents.focus:
        brief = brief_table(table, SECOND_METRICS.get(table.ranked_by, ()))
        meaning = f"{table.ranked_by}: {legends.METRICS[table.ranked_by]}"
        notes = [legends.SCORES, meaning, legends.TIES, *brief.notes]
        notes += [*contents.disclosures([table]), f"Dataset fingerprint {table.fingerprint}."]
        yield replace(brief, notes=notes)


def _in_parts(ranking: SuiteRanking, shown: list[Table], notes: list[str]) -> Iterator[TextTable]:
    is_whole = shown == ranking.tables
    for part, start in enumerate(range(0, len(shown), MOST_TASKS), 1):
        some = shown[start : start + MOST_TASKS]
        for table in overall_tables(ranking, some) if is_whole else [matrix_table(ranking, some)]:
            title = table.title + f", part {part}" * (part > 1)
            yield replace(table, title=title, notes=[*table.notes, *notes])


def _pages(table: TextTable) -> Iterator[TextTable]:
    for start in range(0, len(table.lines), MOST_LINES):
        title = table.title + ", continued" * bool(start)
        yield replace(table, title=title, lines=table.lines[start : start + MOST_LINES])


def _float(table: TextTable) -> str:
    notes = " ".join(_cut(note, LONGEST_NOTE) for note in table.notes)
    notes += " Bold: our own runs." * any(line.is_yours for line in table.lines)
    label = re.sub(r"[^a-z0-9]+", "-", _cut(table.title).lower()).strip("-")
    alignment = "".join("l" if heading == "model" else "r" for heading in table.headings)
    body = [_row(_cell(line, heading) for heading in table.headings) for line in table.lines]
    lines = [
        r"\begin{table*}[!htbp]",
        r"\centering\small",
        rf"\caption{{{escape(_cut(table.title, LONGEST_TITLE))}}}",
        rf"\label{{tab:{label}}}",
        r"\medskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *_head(table),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\medskip\parbox{{\linewidth}}{{\footnotesize {escape(notes)}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _cell(line: Line, heading: str) -> str:
    text, place = escape(_cut(line.cells.get(heading, ""))), line.places.get(heading)
    if text and (line.is_yours or place == 1):
        return rf"\textbf{{{text}}}"
    return rf"\underline{{{text}}}" if place == 2 else text


def _head(table: TextTable) -> list[str]:
    """With several metrics, each task's name spans its columns."""
    if not table.groups:
        return [_row(map(_heading, table.headings))]
    spans, rules, end = [""], [], 1
    for task, columns in groupby(task for task, _ in table.groups.values()):
        start, end = end + 1, end + len(list(columns))
        spans.append(rf"\multicolumn{{{end - start + 1}}}{{c}}{{{escape(_cut(task))}}}")
        rules.append(rf"\cmidrule(lr){{{start}-{end}}}")
    metrics = (escape(_cut(metric)) for _, metric in table.groups.values())
    return [_row(spans), " ".join(rules), _row(["model", *metrics])]


def _heading(text: str) -> str:
    surface, slash, equation = _cut(text).partition("/")
    if not slash:
        return escape(surface)
    return rf"\shortstack[r]{{\strut {escape(surface)}/\\\strut {escape(equation)}}}"


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cut(text: str, length: int = LONGEST_CELL) -> str:
    """From the middle, since a label's end tells it from its namesakes."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-length // 2 :]}"
