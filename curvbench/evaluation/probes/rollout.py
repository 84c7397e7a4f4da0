"""Many steps on the model's own output: of fresh trajectories, or else of the stored ones.

The report holds the error after each step under the metric's name, and `diverged_at`.
"""

from dataclasses import replace

from curvbench.core.errors import NotApplicable
from curvbench.datasets.protocols import PROTOCOLS
from curvbench.evaluation.probes.base import FittedModel, Probe, Report
from curvbench.evaluation.results.record import is_amount, is_count
from curvbench.generators.variations import vary
from curvbench.scoring.rollout import ErrorCurve, error_curve


def run(fitted: FittedModel, steps: int | None = None) -> Report:
    data = fitted.dataset
    if not data.header.order:
        raise NotApplicable("These data have no state that is stepped in time.")
    try:
        data = vary(data, "rollout", steps)
    except NotApplicable:
        if (stored := len(data.times) - data.header.window) < (steps or 2):
            have = "one step" if stored == 1 else f"{stored} steps"
            raise NotApplicable(
                f"These trajectories have {have}, and there is no recipe for longer ones."
            ) from None
    validation, test = (
        replace(samples, windows=steps or samples.windows)
        for samples in map(data.samples, ("validation", "test"))
    )
    predict, chosen = fitted.tuned(lambda candidate: error_curve(candidate, validation).badness)
    curve = error_curve(predict, test)
    return {
        "status": "ok" if curve.diverged_at is None else "diverged",
        data.header.rules.curve: curve.errors,
        "diverged_at": curve.diverged_at,
        **chosen,
        **({"truth_error": data.header.estimated_error} if steps else {}),
    }


def metric_in(report: Report) -> str | None:
    return next((rules.curve for rules in PROTOCOLS.values() if rules.curve in report), None)


def curve_in(report: Report) -> ErrorCurve | None:
    return ErrorCurve(report[name], report["diverged_at"]) if (name := metric_in(report)) else None


def summary(report: Report) -> str:
    if step := report["diverged_at"]:
        return f"diverged at step {step}"
    errors = report[name := str(metric_in(report))]
    return f"{name} {errors[-1]:.3g} after {len(errors)} steps"


def is_sound(report: Report) -> bool:
    errors, end = report[str(metric_in(report))], report["diverged_at"]
    is_whole = len(errors) > 0 and end is None if report["status"] == "ok" else is_count(end)
    return is_whole and all(map(is_amount, errors))


PROBE = Probe(run, summary, is_sound)
