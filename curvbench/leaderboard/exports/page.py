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
from curvbench.leaderboard import (
    commands,
    hardware,
    legends,
    papers,
    probing,
    ranking,
    sheets,
    text,
)
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.exports.page_data import page_data
from curvbench.leaderboard.ranking import SURFACE_METRIC, Table
from curvbench.leaderboard.rows import NOT_RUN, Row
from curvbench.leaderboard.uncertainty import RESAMPLES

SIGNATURE = "<title>curvbench leaderboard</title>"
SCRIPTS = ("elements", "tables", "charts", "surface", "figures", "page")


@dataclass(frozen=True)
class LogScale:
    """Places values between 0 and 1."""

    low: float
    high: float

    @classmethod
    def over(cls, values: Iterable[float | None]) -> "LogScale":
        positive = [value for value in values if value] or [1]
        return cls(min(positive), max(positive))

    def __call__(self, value: float) -> float:
        span = math.log(self.high) - math.log(self.low)
        place = (math.log(max(value, self.low)) - math.log(self.low)) / span if span else 0
        return round(min(place, 1), 3)


def render(contents: Contents) -> str:
    return _template().render(
        contents=contents,
        tables=sorted(contents.tables, key=lambda t: (t.ranked_by != SURFACE_METRIC, -len(t.rows))),
        data=page_data(contents, [anchor(table) for table in contents.tables]),
        style=_static("page.css"),
        script=Markup("\n").join(_static(f"{name}.js") for name in SCRIPTS),
    )


def anchor(table: Table, row: Row | None = None) -> str:
    """An id that stays the same as results are added, so that a paper can link to it."""
    words = re.sub(r"[^A-Za-z0-9]+", "-", table.runs[0].task)[:40].strip("-")
    identity = [table.fingerprint, table.division, row and row.runs[0].stem]
    return f"{words}-{fingerprint(identity)[: 10 if row else 6]}"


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
    pages.globals |= {
        "anchor": anchor,
        "interval_scale": _interval_scale,
        "log_scale": LogScale.over,
        "commands": commands,
        "hardware": hardware,
        "legends": legends,
        "papers": papers,
        "probing": probing,
        "ranking": ranking,
        "sheets": sheets,
        "text": text,
        "NOT_RUN": NOT_RUN,
        "RESAMPLES": RESAMPLES,
    }
    return pages.get_template("index.html")


def _interval_scale(table: Table) -> LogScale:
    estimates = [e for row in table.rows if (e := row.estimates.get(table.ranked_by))]
    ends = [end for estimate in estimates for end in estimate.interval]
    return LogScale.over([*ends, *(row.mean(table.ranked_by) for row in table.rows)])


def _static(name: str) -> Markup:
    return Markup((resources.files("curvbench.leaderboard") / "static" / name).read_text("utf-8"))


def _printable(value: Any) -> Any:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return text.printable(value) if is_text else value
