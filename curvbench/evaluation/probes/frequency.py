"""Fresh solutions with shorter waves."""

from curvbench.evaluation.probes.base import FittedModel, Probe, Report
from curvbench.evaluation.probes.transfer import scored_on, summary
from curvbench.generators.variations import vary


def run(fitted: FittedModel) -> Report:
    return scored_on(fitted, vary(fitted.dataset, "frequency").samples)


PROBE = Probe(run, summary)
