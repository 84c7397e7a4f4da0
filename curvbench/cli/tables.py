"""Tables in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

PIPE_WIDTH = 200


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], title: str = "") -> None:
    """Every cell stays text: no markup is read, and no control character reaches the terminal."""
    columns = [Column(heading, overflow="fold") for heading in headings]
    table = Table(
        *columns,
        title=_plain(title),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
    )
    for row in rows:
        table.add_row(*map(_plain, row))
    console = Console()
    (console if console.is_terminal else Console(width=PIPE_WIDTH)).print(table)


def _plain(text: str) -> Text:
    return Text("".join(letter if letter.isprintable() else "�" for letter in text))
