from pathlib import Path
from typing import Annotated

import typer

from curvbench.cli.options import option
from curvbench.cli.tables import print_table


def leaderboard(
    results: Annotated[Path, typer.Argument(help="A folder of results.")],
    out: Annotated[Path, option("The folder for index.html.")] = Path("leaderboard"),
) -> None:
    """Rank results, in the terminal and on one self-contained page."""
    import curvbench

    for table in curvbench.write_leaderboard(results, out):
        print_table(table.headings, table.cells(), table.title)
    print(f"Wrote {out / 'index.html'}")
