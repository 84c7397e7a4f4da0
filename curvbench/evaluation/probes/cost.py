"""The time to predict beside the classical solvers', and when training has paid for itself."""

import math
from functools import lru_cache
from pathlib import Path

from curvbench.datasets.reader import Dataset
from curvbench.datasets.samples import Samples
from curvbench.evaluation.probes import front
from curvbench.evaluation.probes.base import Probe, Report, Subject
from curvbench.evaluation.probes.clock import Racer, timed
from curvbench.evaluation.probes.front import SECONDS
from curvbench.evaluation.registry import find_model
from curvbench.evaluation.results import machine
from curvbench.evaluation.results.record import is_amount
from curvbench.evaluation.scoring.scores import score
from curvbench.evaluation.training.fitting import fit_model
from curvbench.evaluation.training.options import Options

RIVALS = ("fem", "meshfree")
WITHOUT_A_COUNT = {"never": "never pays", "unknown": "took an unknown time"}


def run(subject: Subject) -> Report:
    """The model and the solvers are all timed here and now, on the test split."""
    problem = subject.dataset.problem
    report = front.run(subject) if problem.has_simulator else _one_step(subject)
    facts = machine.hardware(getattr(subject.predictor, "device", None))
    report = {**report, "hardware": {key: facts[key] for key in ("processor", "cores", "device")}}
    if subject.result.cost["training_seconds"] is None and report["break_even_solves"] != "never":
        return {**report, "break_even_solves": "unknown"}  # It was trained elsewhere.
    return report


def _one_step(subject: Subject) -> Report:
    dataset, test = subject.dataset, subject.dataset.samples("test")
    metric, rivals = test.header.rules.probed, _rivals(dataset.path, dataset.header.fingerprint)
    (fem_error, meshfree_error), error = rivals.values(), subject.result.metrics[metric] or 0
    own, fem, meshfree = _seconds([subject.racer, *rivals], test)
    # Against itself, only noise would differ.
    matches_fem = subject.model.reference != "fem" and error <= fem_error
    is_beaten = meshfree_error < error and meshfree < own
    training = subject.result.cost["training_seconds"] or 0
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


def _seconds(racers: list[Racer], test: Samples) -> list[float]:
    """For a sample, on a prepared shape."""
    timings, samples = timed(racers, test, test.batch_size)
    return (timings[..., 0].sum(axis=1) / samples.sum()).tolist()


def summary(report: Report) -> str:
    solves = report["break_even_solves"]
    pays = WITHOUT_A_COUNT.get(solves) or f"pays after {solves:,} solves"
    if "front" in report:
        return f"{front.summary(report)}; training {pays}"
    rivals = ", ".join(
        f"{name}'s {1000 * seconds:.3g} ms"
        for name in RIVALS
        if (seconds := report.get(f"{name}_{SECONDS}"))
    )
    return f"{1000 * report[SECONDS]:.3g} ms a sample, against {rivals}; training {pays}"


def is_sound(report: Report) -> bool:
    solves = report["break_even_solves"]
    rivals = front.is_sound(report) if "front" in report else is_amount(report[f"fem_{SECONDS}"])
    return (
        rivals and is_amount(report[SECONDS]) and (solves in WITHOUT_A_COUNT or is_amount(solves))
    )


PROBE = Probe(run, summary, is_sound)
