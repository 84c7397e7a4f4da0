"""`curvbench leaderboard`, as a function."""

from os import PathLike
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from curvbench.core.atomic import write_text
from curvbench.leaderboard.ranking import RANKED_BY, Table, rank, read_results


def write_leaderboard(results: str | PathLike[str], out: str | PathLike[str]) -> list[Table]:
    """Rank the results in a folder, and write `out`/index.html."""
    tables = rank(read_results(Path(results)))
    pages = Environment(
        loader=PackageLoader("curvbench.leaderboard"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = pages.get_template("index.html").render(tables=tables, ranked_by=RANKED_BY)
    write_text(Path(out) / "index.html", page)
    return tables
