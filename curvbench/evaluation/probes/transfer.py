"""What the probes share that score a model on other data. Their report holds the metrics."""

from collections.abc import Callable

from curvbench.core.errors import NotApplicable
from curvbench.datasets.samples import Samples
from curvbench.evaluation.probes.base import FittedModel, Report
from curvbench.evaluation.results.record import is_amount
from curvbench.generators.variations import vary
from curvbench.scoring.metrics import protocol_of
from curvbench.scoring.scores import main_score, score


def scored_on(fitted: FittedModel, samples: Callable[[str], Samples]) -> Report:
    validation, test = samples("validation"), samples("test")
    predict, chosen = fitted.tuned(lambda candidate: main_score(candidate, validation))
    scores = score(predict, test)
    return {
        "status": "ok" if scores.is_finite else "diverged",
        "vertices": round(test.vertex_counts.mean()),
        **scores.as_dict(),
        **chosen,
    }


def on_another_mesh(fitted: FittedModel, variation: str) -> Report:
    if "fixed-mesh" in fitted.model.needs:
        raise NotApplicable(f"{fitted.model.name} is tied to the mesh that it was fitted on.")
    return scored_on(fitted, vary(fitted.dataset, variation).samples)


def summary(report: Report) -> str:
    if report["status"] != "ok":
        return report["status"]
    main = protocol_of(report).main
    return f"{main} {report[main]:.3g} on {report['vertices']:,} vertices"


def is_sound(report: Report) -> bool:
    if report["status"] != "ok":
        return report["status"] == "diverged"
    return is_amount(report[protocol_of(report).main])
