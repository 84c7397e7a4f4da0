"""Results as a pandas table."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from curvbench.evaluation.archive import load
from curvbench.evaluation.results.grouping import OF_THE_TASK, group
from curvbench.evaluation.results.identity import row_identity
from curvbench.evaluation.results.record import Result
from curvbench.leaderboard.hardware import machine_of
from curvbench.leaderboard.rows import labels
from curvbench.models.revisions import arguments_of


def read_results(
    folder: str | PathLike[str] | None = None, with_published: bool = False
) -> pd.DataFrame:
    """Read saved results into pandas, as the leaderboard reads them.

    Args:
        folder: A folder of results, whose subfolders are searched too.
        with_published: Whether to add the project's own results.

    Returns:
        A `pandas.DataFrame` with a row for each run. For its columns, see docs/leaderboard.md.
    """
    archive = load(None if folder is None else Path(folder), with_published)
    models = group(archive.runs + archive.validated, lambda run: row_identity(run, OF_THE_TASK))
    named = [
        (run, x)
        for x, runs in zip(labels(models, OF_THE_TASK), models, strict=True)
        for run in runs
    ]
    named.sort(key=lambda entry: (entry[0].task, entry[1], entry[0].seed))
    parts = [
        _parts(run, label, with_published and run.stem not in archive.yours) for run, label in named
    ]
    # Part by part, so that each part's columns stand together whichever run has them first.
    frame = pd.concat([pd.DataFrame(list(part)) for part in zip(*parts, strict=True)], axis=1)
    return frame.loc[:, ~frame.columns.duplicated()]


def _parts(run: Result, label: str, is_published: bool) -> list[dict[str, Any]]:
    main = run.ranked_by if run.status == "ok" else None
    training = {k: x for k, x in run.settings.items() if k not in ("model", "model_args")}
    nested = {
        "model_args": arguments_of(run.settings),
        "declared": run.declared or {},
        "chosen": run.chosen,
        "history": run.history or {},
        "probes": run.probes,
    }
    return [
        {
            "model": run.model,
            "label": label,
            "task": run.task,
            "seed": run.seed,
            "status": run.status,
            "split": run.split,
            "score": _number(run.score),
            "ranked_by": main,
        },
        {name: _number(value) for name, value in run.metrics.items()},
        {name: _number(value) for name, value in run.cost.items()},
        {
            "budget": run.budget,
            "division": run.division or "none",  # pandas drops missing keys from its groups.
            "fingerprint": run.fingerprint,
            "machine": machine_of(run),
            "self_reported": run.self_reported,
            "published": is_published,
            "message": run.message,
            "file": str(run.file),
        },
        training,
        *(dict(_leaves(name, part)) for name, part in nested.items()),
    ]


def _number(value: float | None) -> float:
    return float("nan") if value is None else value


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, Mapping):
        yield path, value
        return
    for key, inner in value.items():
        yield from _leaves(f"{path}.{key}", inner)
