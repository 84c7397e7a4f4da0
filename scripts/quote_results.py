"""Rewrites the figures in the manual's tables of results from the files in results/.

Each table keeps its tasks and its models. To add a model, add a row with just its name. The exact
operator's floor, which the leaderboard shows, is measured for any task that is new, and the
picture of the race is drawn again.
"""

import json
import math
import re
import tempfile
from pathlib import Path

from curvbench import draw_results
from curvbench.evaluation.archive import load
from curvbench.evaluation.suites import SUITES
from curvbench.evaluation.verify import exact_operator_scores
from curvbench.generators.manufactured import Manufactured
from curvbench.generators.opening import load_task
from curvbench.generators.tasks import task_recipe
from curvbench.leaderboard import floors
from curvbench.leaderboard.findings import fastest
from curvbench.leaderboard.probing import SHIFTS, Reading, probed_rows
from curvbench.leaderboard.ranking import Table, rank
from curvbench.leaderboard.rows import Row
from curvbench.leaderboard.text import figure

ROOT = Path(__file__).parents[1]
PAGES = ("README.md", "docs/results.md")
RACED = (*SUITES["core"].tasks, *SUITES["applied"].tasks)
PROBED = "shapes/heat", "cpu"
TABLE = re.compile(r"^\| (Model \| (`|Test split)|\w+ on `|Task \|).*\n(\|.*\n)+", re.M)
ABSENT = math.inf, "–"
RACE = {
    "tasks": ["blobs/barkley", "blobs/navier-stokes", "blobs/poisson"],
    "models": ["curvformer2-small", "curvformer2", "diffusionnet", "poissonnet", "hermes"],
}

Cells = dict[tuple[str, str], tuple[float, str]]  # (label, heading): (value, text)


def measure_floors(tables: list[Table]) -> None:
    """For each exact one-step task that has none yet."""
    known = dict(floors.floors())
    for table in (table for table in tables if table.rules.title == "Surface"):
        recipe = task_recipe(table.runs[0].task)
        if recipe.is_exact and recipe.fingerprint not in known:
            test = load_task(table.runs[0].task).samples("test")
            scores = exact_operator_scores(test, Manufactured(recipe), h1=True)
            known[recipe.fingerprint] = {name: scores[name] for name in table.rules.metrics}
    lines = (f" {json.dumps(name)}: {json.dumps(scores)}" for name, scores in sorted(known.items()))
    floors.FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def score_cell(row: Row, table: Table) -> tuple[float, str]:
    if row.failure:
        return math.inf, "n/a"
    return row.mean(table.ranked_by), row.metric_text(table.ranked_by).removesuffix(" ± 0")


def cells_of(tables: list[Table]) -> Cells:
    cells = {}
    for table in (x for x in tables if not (x.budget_class or "").startswith("cpu, ")):
        heading = table.task + ", paper" * (table.budget_class or "").startswith("paper")
        cells |= {(row.label, heading): score_cell(row, table) for row in table.rows}
        for entry in probed_rows(table.rows) if (table.task, table.budget_class) == PROBED else []:
            ratio = (speedup := table.clock.over_fem(entry.row)) and 1 / speedup
            time = Reading(f"{figure(ratio)}×" if ratio else "", ratio)
            readings = entry.readings | {"Test split": entry.unchanged, "Time": time}
            for name, reading in readings.items():
                cells[entry.row.label, name] = reading.value, reading.text
    return cells


def budget_cells(tables: list[Table], task: str) -> Cells:
    """By network, whatever its rate. One that corrects a solver is another network."""
    firsts = (
        (row.runs[0], score_cell(row, table))
        for table in tables
        for row in table.rows
        if table.task == task and row.is_learned and not row.failure
    )
    plain = [(x, cell) for x, cell in firsts if x.budget == "cpu" and "correct" not in x.settings]
    usual = {run.model: run.cost["parameters"] for run, _ in plain if not run.overrides}
    cells = {}
    for run, cell in plain:
        model, steps = run.settings["model"], run.settings["train_steps"]
        size = run.cost["parameters"] / usual[model]
        words = f", {'ten' if 9 < size < 11 else size} times the size" * (size != 1)
        cells[model, f"{steps:,} steps{words}"] = cell
    return cells


def shifted_cells(table: Table) -> Cells:
    return {
        (entry.row.label, case.name): (
            (case.score, figure(case.score)) if case.score else (math.inf, str(case.trouble))
        )
        for entry in probed_rows(table.rows)
        for probe in SHIFTS
        for case in entry.cases(probe)
    }


def race_cells(table: Table) -> dict[str, str]:
    """By heading. A plain network has its usual size, and is not told the equation."""
    ranked = [row for row in table.rows if row.rank]
    solver = next(row for row in ranked if row.is_reference)
    usual = (row for row in ranked if row.label == row.model and not row.runs[0].overrides)
    network = next(row for row in usual if row.is_learned)
    leads = fastest(table), fastest(table, cold=True)
    warm, cold = (f"{lead.times}, `{lead.row.label}`" if lead else "None" for lead in leads)
    return {
        "Best solver": figure(solver.mean(table.ranked_by)),
        "Best plain network": f"{figure(network.mean(table.ranked_by))}, `{network.label}`",
        "Best speed-up": warm,
        "On a new shape": cold,
    }


def model_of(label: str) -> str:
    return re.sub(r" \(revision=\d+\)", "", label)


def quoted(page: str, tables: list[Table]) -> str:
    scores, usual = cells_of(tables), {x.task: x for x in tables if x.budget_class == "cpu"}

    def rewritten(table: re.Match) -> str:
        head, rule, *lines = table[0].splitlines()
        corner, *headings = (heading.strip(" `") for heading in head.split("|")[1:-1])
        if corner == "Task":
            races = {task: race_cells(usual[task]) for task in RACED}
            rows = {task: [race[x] for x in headings] for task, race in races.items()}
        elif corner == "Model":
            rows = best_first(scores, headings, lines)
        else:
            kind, _, task = corner.partition(" on `")
            cells = shifted_cells(usual[task]) if kind == "Model" else budget_cells(tables, task)
            rows = best_first(cells, headings, lines)
        lines = [f"| `{name}` | {' | '.join(texts)} |" for name, texts in rows.items()]
        return "\n".join([head, rule, *lines, ""])

    return TABLE.sub(rewritten, page)


def best_first(cells: Cells, headings: list[str], lines: list[str]) -> dict[str, list[str]]:
    models = {model_of(line.split("`")[1]) for line in lines}
    labels = {
        label for label, heading in cells if heading in headings and model_of(label) in models
    }
    if absent := models - set(map(model_of, labels)):
        raise ValueError(f"There is no result for {', '.join(absent)}. Delete its row, or run it.")
    rows = {label: [cells.get((label, h), ABSENT) for h in headings] for label in sorted(labels)}
    bests = [min(column) for column in zip(*rows.values(), strict=True)]
    return {
        label: [
            re.sub(r"^\S+", r"**\g<0>**", cell[1]) if cell == best else cell[1]
            for cell, best in zip(rows[label], bests, strict=True)
        ]
        for label in sorted(rows, key=rows.__getitem__)
    }


def draw_race(tables: list[Table]) -> None:
    """Of the `cpu` budget, since the longer and larger runs were not raced."""
    with tempfile.TemporaryDirectory() as folder:
        for run in (run for x in tables if x.budget_class == "cpu" for run in x.runs):
            run.save(Path(folder))
        draw_results(folder, **RACE)["cost"].savefig(ROOT / "docs/race.png", dpi=160)


if __name__ == "__main__":
    published = rank(load(None, with_published=True).runs)
    measure_floors(published)
    for page in (ROOT / name for name in PAGES):
        page.write_text(quoted(page.read_text("utf-8"), published), "utf-8")
    draw_race(published)
