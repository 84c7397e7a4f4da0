"""What the probes share that score a model on other data. Their report holds the metrics."""

from collections.abc import Callable

from curvbench.core.errors import NotApplicable
from curvbench.datasets.protocols import Protocol
from curvbench.datasets.samples import Samples
from curvbench.evaluation.probes.base import FittedModel, Report
from curvbench.generators.variations import vary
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


def summary(report: Report, rules: Protocol) -> str:
    if report["status"] != "ok":
        return report["status"]
    main = rules.main if rules.main in report else rules.probed
    return f"{main} {report[main]:.3g} on {report['vertices']:,} vertices"
