"""The same solutions on a coarser and on a finer mesh, with a report for each."""

from curvbench.evaluation.probes import transfer
from curvbench.evaluation.probes.base import FittedModel, Probe, Report

SIDES = ("coarser", "finer")


def run(fitted: FittedModel) -> Report:
    sides = {side: transfer.on_another_mesh(fitted, side) for side in SIDES}
    is_ok = all(side["status"] == "ok" for side in sides.values())
    return {"status": "ok" if is_ok else "diverged", **sides}


def summary(report: Report) -> str:
    return "; ".join(transfer.summary(report[side]) for side in SIDES)


def is_sound(report: Report) -> bool:
    return all(transfer.is_sound(report[side]) for side in SIDES)


PROBE = Probe(run, summary, is_sound)
