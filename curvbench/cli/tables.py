"""Tables in the terminal."""

from collections.abc import Container, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from curvbench.core.text import printable

PIPE_WIDTH = 200
EMPHASES = {1: "bold", 2: "underline"}


def print_table(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    title: str = "",
    *,
    bold: Container[int] = (),
    places: Mapping[tuple[int, str], int] | None = None,
    notes: Sequence[str] = (),
) -> None:
    """Every cell stays text: no markup is read, and no control character reaches the terminal.

    `places` are by row and heading. The first is bold, and the second underlined.
    """
    columns = [Column(_plain(heading), overflow="fold") for heading in headings]
    table = Table(
        *columns,
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
    )
    for index, row in enumerate(rows):
        cells = list(map(_plain, row))
        for heading, cell in zip(headings, cells, strict=False):
            cell.stylize(EMPHASES.get((places or {}).get((index, heading), 0), ""))
        table.add_row(*cells, style="bold" if index in bold else None)
    console = Console(width=table_width())
    if title:
        console.print(_plain(title), style="bold")
    console.print(table)
    if notes:
        console.print(*map(_plain, notes), sep="\n", end="\n\n")


def table_width() -> int:
    return console.width if (console := Console()).is_terminal else PIPE_WIDTH


def _plain(text: str) -> Text:
    return Text(printable(text))
