"""Whether the inner parts of a result, which `Result.load` takes on trust, can be reported."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from curvbench.evaluation import probes
from curvbench.evaluation.results.pictures import unpack
from curvbench.evaluation.results.record import Result, is_amount, is_count
from curvbench.scoring.metrics import reduce

STORED_PRECISION = 1e-4  # of the terms, which keep six digits


def malformed_part(run: Result) -> str | None:
    checks: dict[str, Callable[[Any], bool]] = {
        "fingerprint": lambda text: text.isprintable() and len(text.encode()) <= 64,
        "metrics": _are_amounts,
        "cost": _are_amounts,
        "settings": _are_settings,
        "self_reported": lambda flag: isinstance(flag, bool),
        "rivals": lambda names: isinstance(names, list) and all(map(str.isprintable, names)),
        "samples": lambda samples: all(map(_are_terms, samples.values())),
        "history": lambda curves: curves is None or all(map(_is_curve, curves.values())),
        "groups": lambda groups: groups is None or all(map(is_count, groups)),
        "probes": lambda reports: all(probes.is_sound(*report) for report in reports.items()),
        "picture": lambda picture: picture is None or _is_picture(picture),
        "hardware": lambda facts: (
            _is_hardware(facts) and _is_hardware(run.probes.get("cost", {}).get("hardware", {}))
        ),
    }
    for name, is_sound in checks.items():
        try:
            if not is_sound(getattr(run, name)):
                return name
        except Exception:  # Whatever a check trips over is not what it expects.
            return name
    return None


def terms_give_scores(run: Result) -> bool:
    with np.errstate(all="ignore"):
        return all(
            math.isclose(reduce(metric, np.array(terms, float)), score, rel_tol=STORED_PRECISION)
            for metric, terms in run.samples.items()
            if (score := run.metrics.get(metric)) is not None
        )


def _are_amounts(values: dict[str, Any]) -> bool:
    return all(value is None or is_amount(value) for value in values.values())


def _is_curve(values: Any) -> bool:
    """A loss of the user's own may be negative."""
    return all(x is None or is_amount(abs(x)) for x in values) and isinstance(values, list)


def _are_settings(settings: dict[str, Any]) -> bool:
    reference, arguments = settings.get("model", ""), settings.get("model_args", {})
    has_names = isinstance(settings.get("tuples", []), list)
    return isinstance(reference, str) and isinstance(arguments, dict) and has_names


def _are_terms(terms: Any) -> bool:
    array = np.array(terms)
    is_shaped = array.dtype.kind in "fi" and array.shape[1:] == (2,)
    return is_shaped and bool(((array >= 0) & (array < np.inf)).all())


def _is_picture(picture: Any) -> bool:
    error = unpack(picture)
    return is_amount(picture["peak"]) and len(error) > 0 and bool(np.isfinite(error).all())


def _is_hardware(facts: Any) -> bool:
    names = [facts.get(name, "") for name in ("processor", "device")]
    counts = [facts.get(name) or 0 for name in ("cores", "threads")]
    return all(isinstance(name, str) for name in names) and all(map(is_count, counts))
