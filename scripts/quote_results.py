"""Rewrites the figures in the manual's tables of results from the files in results/.

Each table keeps its tasks and its models. To add a model, add a row with just its name.
"""

import math
import re
import tempfile
from functools import partial
from pathlib import Path

import curvbench
from curvbench.leaderboard.probing import ONE_STEP, probed_rows

ROOT = Path(__file__).parents[1]
PAGES = ("README.md", "docs/results.md")
PROBED_TASK = "shapes/heat"
TABLE = re.compile(r"^\| Model \| (?:`|Test split).*\n(?:\|.*\n)+", re.M)
ABSENT = math.inf, "–"

Cells = dict[tuple[str, str], tuple[float, str]]  # (label, heading): (value, text)


def published() -> Cells:
    with tempfile.TemporaryDirectory() as site:
        tables = curvbench.write_leaderboard(None, site, with_published=True)
    cells = {}
    for table in tables:
        for row in table.rows:
            score = row.mean(table.ranked_by), row.metric_text(table.ranked_by).removesuffix(" ± 0")
            cells[row.label, table.task] = (math.inf, "n/a") if row.failure else score
        for entry in probed_rows(table.rows) if table.task == PROBED_TASK else []:
            readings = {name: entry.one_step(name) for name in ONE_STEP}
            readings |= {"Test split": entry.unchanged, "rollout": entry.rollout}
            for name, reading in (readings | {"Time": entry.slowdown}).items():
                cells[entry.row.label, name] = reading.value, reading.text
    return cells


def model_of(label: str) -> str:
    return re.sub(r" \(revision=\d+\)", "", label)


def rewritten(cells: Cells, table: re.Match) -> str:
    head, rule, *lines = table[0].splitlines()
    headings = [heading.strip(" `") for heading in head.split("|")[2:-1]]
    models = {model_of(line.split("`")[1]) for line in lines}
    labels = {
        label for label, heading in cells if heading in headings and model_of(label) in models
    }
    rows = {label: [cells.get((label, h), ABSENT) for h in headings] for label in sorted(labels)}
    bests = [min(column) for column in zip(*rows.values(), strict=True)]
    lines = [head, rule]
    for label in sorted(rows, key=rows.__getitem__):
        texts = [
            re.sub(r"^\S+", r"**\g<0>**", cell[1]) if cell == best else cell[1]
            for cell, best in zip(rows[label], bests, strict=True)
        ]
        lines.append(f"| `{label}` | {' | '.join(texts)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    rewrite = partial(rewritten, published())
    for page in (ROOT / name for name in PAGES):
        page.write_text(TABLE.sub(rewrite, page.read_text("utf-8")), "utf-8")
