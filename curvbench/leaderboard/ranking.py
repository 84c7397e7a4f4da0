"""Results into tables. Runs on different data, or in different divisions, never share one."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import ClassVar

from curvbench.core.errors import CurvbenchError, warn
from curvbench.evaluation.metrics import METRICS
from curvbench.evaluation.results import Result

RANKED_BY = "paper_l2"


@dataclass(frozen=True)
class Row:
    """One model with one set of settings, over its seeds."""

    label: str
    runs: list[Result]

    @property
    def failure(self) -> str | None:
        """A model that diverged on any seed has no mean: leaving that seed out would flatter it."""
        failed = [run.status for run in self.runs if run.status != "ok"]
        if not failed:
            return None
        share = (
            f" ({len(failed)} of {len(self.runs)} seeds)" if len(failed) < len(self.runs) else ""
        )
        return failed[0].replace("-", " ") + share

    def values(self, name: str) -> list[float]:
        found = ({**run.metrics, **run.cost}.get(name) for run in self.runs)
        return [value for value in found if value is not None]

    @property
    def score(self) -> float:
        return math.inf if self.failure else fmean(self.values(RANKED_BY))

    def metric_text(self, name: str) -> str:
        if self.failure:
            return self.failure if name == RANKED_BY else ""
        values = self.values(name)
        spread = f" ± {stdev(values):.2g}" if len(values) > 1 else ""
        return f"{fmean(values):.3g}{spread}" if values else ""

    def cost_text(self, name: str, form: str, unit: float = 1) -> str:
        return format(fmean(values) / unit, form) if (values := self.values(name)) else ""


@dataclass(frozen=True)
class Table:
    task: str
    fingerprint: str
    division: str | None
    rows: list[Row]  # best first

    headings: ClassVar = ("#", "model", *METRICS, "seeds", "params", "fit s", "ms")

    @property
    def title(self) -> str:
        return self.task + (f" · budget {self.division}" if self.division else "")

    def cells(self) -> list[list[str]]:
        return [
            [
                "" if row.failure else str(1 + sum(other.score < row.score for other in self.rows)),
                row.label,
                *map(row.metric_text, METRICS),
                str(len(row.runs)),
                row.cost_text("parameters", ",.0f"),
                row.cost_text("training_seconds", ",.1f"),
                row.cost_text("inference_seconds_per_sample", ",.2f", unit=1e-3),
            ]
            for row in self.rows
        ]


def read_results(folder: Path) -> list[Result]:
    """Every result in or below `folder`. A damaged file is named and skipped."""
    if not folder.is_dir():
        raise CurvbenchError(
            f"There is no folder {folder}. Name the --out of `curvbench evaluate`."
        )
    results = []
    for path in sorted(folder.rglob("*.json")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if hidden or path.name == "zarr.json":
            continue
        try:
            results.append(Result.load(path))
        except CurvbenchError as error:
            warn(f"Skipped: {error}")
    if not results:
        raise CurvbenchError(f"{folder} holds no results. `curvbench evaluate` writes them.")
    return results


def rank(results: Iterable[Result]) -> list[Table]:
    tables = []
    for runs in _group(results, lambda run: run.fingerprint):
        divisions = sorted({run.division for run in runs if run.division is not None})
        for division in divisions or [None]:  # type: ignore[list-item]
            rows = _rows(run for run in runs if run.division in (division, None))
            tables.append(Table(runs[0].task, runs[0].fingerprint, division, rows))
    return sorted(tables, key=lambda table: table.title)


def _rows(results: Iterable[Result]) -> list[Row]:
    groups = []
    for runs in _group(results, _identity):
        # Files of predictions are one model's seeds, unless two of them claim the same seed.
        files = {(run.seed, str(run.settings.get("predictions"))) for run in runs}
        is_one_model = len(files) == len(dict(files))
        groups += [runs] if is_one_model else _group(runs, lambda r: str(r.settings["predictions"]))
    rows = []
    for runs in groups:
        first = runs[0]
        namesakes = [_flat(other[0]) for other in groups if other[0].model == first.model]
        notes = [
            f"{key}={value}"
            for key, value in _flat(first).items()
            if key in first.overrides or any(other.get(key) != value for other in namesakes)
        ]
        notes += ["self-reported"] * first.self_reported
        label = first.model + (f" ({', '.join(notes)})" if notes else "")
        rows.append(Row(label, list({run.seed: run for run in runs}.values())))
    return sorted(rows, key=lambda row: (row.score, row.label))


def _identity(result: Result) -> str:
    settings = {key: value for key, value in result.settings.items() if key != "predictions"}
    return json.dumps([result.model, settings], sort_keys=True)


def _flat(result: Result) -> dict[str, object]:
    settings = dict(result.settings)
    return {**settings.pop("model_args", {}), **settings}


def _group(results: Iterable[Result], key: Callable[[Result], Hashable]) -> list[list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return list(groups.values())
