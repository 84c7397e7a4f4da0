"""The same solutions on a coarser and on a finer mesh, with a report for each."""

from curvbench.datasets.protocols import Protocol
from curvbench.evaluation.probes import transfer
from curvbench.evaluation.probes.base import FittedModel, Probe, Report

SIDES = ("coarser", "finer")


def run(fitted: FittedModel) -> Report:
    sides = {side: transfer.on_another_mesh(fitted, side) for side in SIDES}
    is_ok = all(side["status"] == "ok" for side in sides.values())
    return {"status": "ok" if is_ok else "diverged", **sides}


def summary(report: Report, rules: Protocol) -> str:
    return "; ".join(transfer.summary(report[side], rules) for side in SIDES)


PROBE = Probe(run, summary)
