"""The report as one page that needs nothing else. Its tables are HTML; scripts add the rest."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from curvbench.core.fingerprints import fingerprint
from curvbench.core.text import printable
from curvbench.evaluation.results.grouping import group
from curvbench.evaluation.suites import SUITES
from curvbench.leaderboard import (
    commands,
    findings,
    hardware,
    legends,
    papers,
    probing,
    ranking,
    text,
    text_tables,
)
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.exports.page_data import page_data
from curvbench.leaderboard.floors import FLOOR
from curvbench.leaderboard.overall import RANKED_SUITES, SuiteRanking, shared_metrics
from curvbench.leaderboard.ranking import Table
from curvbench.leaderboard.rows import NOT_RUN, Row
from curvbench.scoring.intervals import FEWEST_UNITS

SIGNATURE = """<title>curvbench leaderboard</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">"""
SCRIPTS = "elements address tables readout charts surface player figures page"


@dataclass(frozen=True)
class LogScale:
    """Places values between 0 and 1."""

    low: float
    high: float

    @classmethod
    def over(cls, values: Iterable[float | None]) -> "LogScale":
        positive = [value for value in values if value and value < math.inf] or [1]
        return cls(min(positive), max(positive))

    def __call__(self, value: float) -> float:
        span = math.log(self.high) - math.log(self.low)
        place = (math.log(max(value, self.low)) - math.log(self.low)) / span if span else 0
        return round(min(place, 1), 3)


def render(contents: Contents) -> str:
    tables = sorted(contents.tables, key=_place)
    usual, focus = set(contents.usual_tables), set(contents.focus)
    raced = _one_each([table for table in tables if table.clock.levels], contents.usual_class)
    return _template().render(
        contents=contents,
        tables=tables,
        first_table=next(table for table in tables if table in focus),
        raced=raced,
        has_corrections=any("correct" in run.settings for table in raced for run in table.runs),
        one_step=[table for table in tables if table in usual and _is_one_step(table)],
        metrics={metric for table in tables for metric in table.metrics},
        models=sorted({row.model for t in tables for row in t.rows if not row.is_reference}),
        data=page_data(contents, [anchor(table) for table in contents.tables]),
        style=_static("page.css"),
        script=Markup("\n").join(_static(f"{name}.js") for name in SCRIPTS.split()),
    )


def anchor(table: Table, row: Row | None = None) -> str:
    """An id that stays the same as results are added, so that a paper can link to it."""
    words = re.sub(r"[^A-Za-z0-9]+", "-", table.runs[0].task)[:40].strip("-")
    identity = [table.fingerprint, table.budget_class, row and row.runs[0].stem]
    return f"{words}-{fingerprint(identity)[: 10 if row else 6]}"


def suite_name(ranking: SuiteRanking, usual_class: str | None) -> str:
    """As the page's address has it."""
    is_usual = ranking.budget_class == usual_class
    return ranking.suite.key + ("" if is_usual else f"-{fingerprint(ranking.budget_class)[:6]}")


def _place(table: Table) -> tuple[int, int, str]:
    """Kind by kind, and in the order of their suites."""
    named = [name for suite in RANKED_SUITES for name in suite.tasks]
    task, kinds = table.runs[0].task, ["Core", "Field", "Two-field", "Surface", "Flat"]
    return kinds.index(table.rules.title), [*named, task].index(task), table.title


def _one_each(tables: list[Table], budget_class: str | None) -> list[Table]:
    """Of each dataset's tables, that of this budget class, or else the fullest."""
    datasets = group(tables, lambda table: table.fingerprint)
    return [max(x, key=lambda t: (t.budget_class == budget_class, len(t.rows))) for x in datasets]


def _is_one_step(table: Table) -> bool:
    return table.rules.title == "Surface" and not table.clock.levels and table.last_place > 0


@cache
def _template() -> Template:
    pages = Environment(
        loader=PackageLoader("curvbench.leaderboard"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    pages.filters |= {"anchor": anchor, "shared_metrics": shared_metrics}
    pages.globals |= {
        "anchor": anchor,
        "interval_scale": _interval_scale,
        "log_scale": LogScale.over,
        "suite_name": suite_name,
        "commands": commands,
        "findings": findings,
        "hardware": hardware,
        "legends": legends,
        "papers": papers,
        "probing": probing,
        "ranking": ranking,
        "text_tables": text_tables,
        "text": text,
        "FLOOR": FLOOR,
        "NOT_RUN": NOT_RUN,
        "PAPER_TASKS": SUITES["paper"].tasks,
        "FEWEST_UNITS": FEWEST_UNITS,
    }
    return pages.get_template("index.html")


def _interval_scale(table: Table) -> LogScale:
    estimates = [e for row in table.rows if (e := row.estimates.get(table.ranked_by))]
    ends = [end for estimate in estimates for end in estimate.interval]
    means = (row.mean(table.ranked_by) for row in table.rows)
    return LogScale.over([*ends, *means, table.floor.get(table.ranked_by)])


def _static(name: str) -> Markup:
    return Markup((resources.files("curvbench.leaderboard") / "static" / name).read_text("utf-8"))


def _printable(value: Any) -> Any:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(value) if is_text else value
