"""A CSV file with a row for each run, whose columns are that sample's numbers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from curvbench.core.errors import CurvbenchError
from curvbench.importers.run_names import rows_of
from curvbench.manifolds.files import scanning

DELIMITERS = "\t;,"
NUMBER = re.compile(r"([-+]?(?=[.,]?\d)\d*)([.,]?)(\d*)(?:[ed]([-+]?\d+))?", re.I)
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a thousand, or little more than one


class SampleTable:
    """`rows` has each sample's cells by column, as text."""

    def __init__(self, path: Path, samples: Sequence[str]) -> None:
        self.name = path.name
        try:
            self.columns, *self._cells = _rows(scanning.as_utf8(scanning.read_bytes(path)).decode())
            matched = rows_of(samples, self.columns, self._cells, self.name)
        except (CurvbenchError, csv.Error) as error:
            raise CurvbenchError(f"Cannot use the table {path}. {error}") from None
        self.rows = {
            sample: dict(zip(self.columns, self._cells[row], strict=True))
            for sample, row in matched.items()
        }

    def column(self, name: str) -> str | None:
        """The one by that name, in any letter case."""
        alike = [column for column in self.columns if column.casefold() == name.strip().casefold()]
        found = [column for column in alike if column == name] or alike
        if len(found) > 1:
            raise CurvbenchError(f"{self.name} has {len(found)} columns {name!r}. Rename one.")
        return next(iter(found), None)

    def number(self, sample: str, column: str) -> float:
        """An error is a clause that says why the cell holds none."""
        text = self.rows[sample][column]
        if self.columns.count(column) > 1:
            raise CurvbenchError(f"{self.name} has several columns by that name")
        where = f"its row of {self.name} has {text!r} for {column}"
        if not (parts := NUMBER.fullmatch(text)):
            raise CurvbenchError(f"{where}, where a plain number is expected")
        if GROUPED.fullmatch(text) and (self._decimal_marks or {"."}) != {parts[2]}:
            raise CurvbenchError(
                f"{where}, which may be in thousands. Write numbers with a decimal point, and "
                "without separators of thousands"
            )
        return float(f"{parts[1]}.{parts[3]}e{parts[4] or 0}")

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Those of the numbers that leave no doubt."""
        cells = (cell for row in self._cells for cell in row if not GROUPED.fullmatch(cell))
        return {parts[2] for cell in cells if (parts := NUMBER.fullmatch(cell)) and parts[2]}


def _rows(text: str) -> list[list[str]]:
    """The header and the rows after it. A title, comments and empty rows are left out."""
    readings = [_split(text, delimiter) for delimiter in DELIMITERS]
    rows = max(readings, key=lambda rows: sum(len(row) > 1 for row in rows.values()))
    widths = Counter(len(row) for row in rows.values() if len(row) > 1)
    if widths.total() < 2:
        raise CurvbenchError(
            "It needs a header and a row for each run, with commas, semicolons or tabs between "
            "the columns."
        )
    width = max(widths, key=lambda width: (widths[width], width))
    first = next(line for line, row in rows.items() if len(row) >= width)
    header = rows[first]
    body = {line: row for line, row in rows.items() if line > first and not row[0].startswith("#")}
    if any(NUMBER.fullmatch(cell) for cell in header):
        raise CurvbenchError(
            f"Its line {first} is the first with {width} columns, but holds numbers. Name each "
            "column in a header, and quote any number that has a comma."
        )
    for line, row in body.items():
        if len(row) > len(header):
            raise CurvbenchError(
                f"Its line {line} has {len(row)} columns, and its header {len(header)}."
            )
    header[0] = header[0].removeprefix("#").strip() or header[0]  # as NumPy writes it
    return [header, *(row + [""] * (len(header) - len(row)) for row in body.values())]


def _split(text: str, delimiter: str) -> dict[int, list[str]]:
    """By line, without padding and without the empty cells that end a row."""
    reader = csv.reader(
        io.StringIO(text.rstrip("\0\x1a")), delimiter=delimiter, skipinitialspace=True
    )
    rows = {}
    for row in reader:
        cells = [" ".join(cell.split()) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[reader.line_num] = cells
    return rows
