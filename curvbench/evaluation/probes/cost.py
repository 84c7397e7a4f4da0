"""The time to predict beside the classical solvers', and when training has paid for itself."""

import math
from functools import lru_cache
from pathlib import Path

from curvbench.datasets.protocols import Protocol
from curvbench.datasets.reader import Dataset
from curvbench.datasets.samples import Samples
from curvbench.evaluation.probes import work_precision
from curvbench.evaluation.probes.base import FittedModel, Probe, Report
from curvbench.evaluation.probes.clock import Racer, timed
from curvbench.evaluation.probes.work_precision import SECONDS
from curvbench.evaluation.results import machine
from curvbench.models.registry import find_model
from curvbench.scoring.scores import score
from curvbench.training.fitting import fit_model
from curvbench.training.options import Options

RIVALS = ("fem", "meshfree")
WITHOUT_A_COUNT = {"never": "never pays", "unknown": "took an unknown time"}


def run(fitted: FittedModel) -> Report:
    """The model and the solvers are all timed here and now, on the test split."""
    problem = fitted.dataset.problem
    report = work_precision.run(fitted) if problem.has_simulator else _one_step(fitted)
    facts = machine.hardware(getattr(fitted.predictor, "device", None))
    report = {**report, "hardware": {key: facts[key] for key in ("processor", "cores", "device")}}
    if fitted.result.cost["training_seconds"] is None and report["break_even_solves"] != "never":
        return {**report, "break_even_solves": "unknown"}  # It was trained elsewhere.
    return report


def _one_step(fitted: FittedModel) -> Report:
    dataset, test = fitted.dataset, fitted.dataset.samples("test")
    metric, rivals = test.header.rules.probed, _rivals(dataset.path, dataset.header.fingerprint)
    (fem_error, meshfree_error), error = rivals.values(), fitted.result.metrics[metric] or 0
    own, fem, meshfree = seconds_per_sample([fitted.racer, *rivals], test)
    # Against itself, only noise would differ.
    matches_fem = fitted.model.reference != "fem" and error <= fem_error
    is_beaten = meshfree_error < error and meshfree < own
    training = fitted.result.cost["training_seconds"] or 0
    report = {"status": "ok", SECONDS: own}
    for (rival, its_error), seconds in zip(rivals.items(), (fem, meshfree), strict=True):
        report |= {f"{rival.name}_{SECONDS}": seconds, f"{rival.name}_{metric}": its_error}
    solves = break_even(training, fem - own, matches_fem and not is_beaten)
    return report | {"break_even_solves": solves}


def break_even(training_seconds: float, saving: float, is_as_accurate: bool) -> int | str:
    return math.ceil(training_seconds / saving) if is_as_accurate and saving > 0 else "never"


@lru_cache(1)
def _rivals(path: Path, fingerprint: str) -> dict[Racer, float]:
    """With their test errors. The fingerprint tells a replaced dataset."""
    dataset = Dataset(path)
    fitted = {name: fit_model(find_model(name), dataset, Options()).predictor for name in RIVALS}
    test, metric = dataset.samples("test"), dataset.header.rules.probed
    return {Racer(name, x): score(x.predict, test)[metric] for name, x in fitted.items()}


def seconds_per_sample(racers: list[Racer], test: Samples) -> list[float]:
    """On a prepared shape."""
    timings, samples = timed(racers, test, test.batch_size)
    return (timings[..., 0].sum(axis=1) / samples.sum()).tolist()


def summary(report: Report, rules: Protocol) -> str:
    solves = report["break_even_solves"]
    pays = WITHOUT_A_COUNT.get(solves) or f"pays after {solves:,} solves"
    if "front" in report:
        return f"{work_precision.summary(report)}; training {pays}"
    rivals = ", ".join(
        f"{name}'s {1000 * seconds:.3g} ms"
        for name in RIVALS
        if (seconds := report.get(f"{name}_{SECONDS}"))
    )
    return f"{1000 * report[SECONDS]:.3g} ms a sample, against {rivals}; training {pays}"


PROBE = Probe(run, summary)
