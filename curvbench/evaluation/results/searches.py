"""Finds the search for a learning rate that another seed of the same model has made."""

import math
from functools import cache
from pathlib import Path

from curvbench.core.errors import CurvbenchError
from curvbench.core.fingerprints import fingerprint
from curvbench.evaluation.results.inputs import is_current
from curvbench.evaluation.results.record import Result, prefix_of
from curvbench.training.search import RATES, Search


def search_key(run: Result) -> str | None:
    """Equal for the runs that share a search. None for one that makes none."""
    identity = [run.fingerprint, run.budget, run.asked]
    return fingerprint(identity) if "search_seed" in run.settings else None


def earlier_search(run: Result, folder: Path) -> Search | None:
    """Not the run's own, so a run that is alone in its folder is evaluated afresh."""
    if key := search_key(run):
        for path in sorted(folder.glob(f"{prefix_of(run.task, run.model)}*.json")):
            if path.stem.startswith(run.run_name):
                continue
            search = _held(path, path.stat().st_mtime_ns).get(key)
            if search and is_current(Result.load(path), folder):
                return search
    return None


@cache
def _held(path: Path, modified: int) -> dict[str | None, Search]:
    """Each file is read once, however many runs a sweep has."""
    try:
        run = Result.load(path)
        # A whole run, which may be listed after the trials, also names its best step or epoch.
        trials = (entry for entry in run.search if entry.keys() == {"lr", run.ranked_by})
        errors = {trial["lr"]: float(trial[run.ranked_by] or math.inf) for trial in trials}
    except (CurvbenchError, AttributeError, TypeError, ValueError):  # Its own job will mend it.
        return {}
    if not (errors and errors.keys() <= set(RATES)):
        return {}
    return {search_key(run): Search(errors, run.cost.get("search_seconds") or 0.0)}
