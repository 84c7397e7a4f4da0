"""The cost probe on the core tasks: a model's speed-up over `simulator` at equal error."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from threadpoolctl import threadpool_limits

from curvbench.baselines.classical.simulator import ladder
from curvbench.core.doors import seed_globals
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.inputs import Inputs
from curvbench.datasets.reader import Dataset
from curvbench.datasets.samples import Samples
from curvbench.datasets.schema import Split
from curvbench.datasets.shapes import Domain
from curvbench.evaluation.probes.base import Report, Subject
from curvbench.evaluation.registry import find_model
from curvbench.evaluation.results.record import is_amount
from curvbench.evaluation.scoring.scores import main_score
from curvbench.evaluation.scoring.stepping import Predict, Stopwatch, roll_out
from curvbench.evaluation.training.fitting import checked_prediction, fit_model, fit_predictor
from curvbench.evaluation.training.options import Options
from curvbench.generators.build import generator_of

SECONDS = "inference_seconds_per_sample"
REPEATS = 3  # The least of so many times counts.
BATCH = 8
TIMED_SHAPES = 5  # To prepare every rung on all the test shapes takes longer than to train.


class Rung(NamedTuple):
    settings: Mapping[str, Any]  # as validation data chose them
    error: float


class Timing(NamedTuple):
    seconds: float  # for one frame of one trajectory, on a shape that is prepared
    seconds_cold: float  # with the preparation of each new shape


def run(subject: Subject) -> Report:
    """Every rung and the model are timed here and now, in turn on each batch."""
    dataset, test = subject.dataset, subject.dataset.samples("test")
    rungs = _scored_ladder(dataset.path, dataset.header.fingerprint)
    solvers = [_solver(dataset, rung.settings) for rung in rungs]
    seed_globals(subject.result.seed)  # For a model that samples, as on the test split.
    own_error = main_score(subject.predict, test, BATCH)
    own, *front = timed([subject.predict, *solvers], test)
    least = _least_error(dataset)
    error, errors = max(own_error, least), [max(rung.error, least) for rung in rungs]
    warm, beyond = front_time(errors, [timing.seconds for timing in front], error)
    cold, _ = front_time(errors, [timing.seconds_cold for timing in front], error)
    outlay = {
        "generation_seconds": _generation_seconds(dataset),
        "training_seconds": subject.result.cost["training_seconds"] or 0,
    }
    on_ladder = ("simulator", "fem") if dataset.header.posed else ("simulator",)
    is_itself = subject.model.reference in on_ladder  # Then only noise would differ.
    pays = own.seconds < warm and beyond != "less accurate" and not is_itself
    return {
        "status": "ok",
        "error": own_error,
        SECONDS: own.seconds,
        "seconds_cold": own.seconds_cold,
        "front": [
            {"refinements": n, "error": rung.error, **timing._asdict()}
            for n, (rung, timing) in enumerate(zip(rungs, front, strict=True))
        ],
        "speedup": warm / own.seconds,
        "speedup_cold": cold / own.seconds_cold,
        "beyond_front": beyond,
        **outlay,
        "break_even_solves": (
            math.ceil(sum(outlay.values()) / (warm - own.seconds)) if pays else "never"
        ),
    }


def _least_error(dataset: Dataset) -> float:
    """A posed problem's top rung repeats the truth, but is no more accurate than that."""
    header = dataset.header
    return header.estimated_error["state"] if header.posed and header.estimated_error else 0.0


def unbeaten(seconds: Sequence[float], errors: Sequence[float]) -> list[int]:
    """The solvers that no other beats in both time and error, fastest first. None has diverged."""
    front: list[int] = []
    for i in np.lexsort([errors, seconds]).tolist():
        if errors[i] < (errors[front[-1]] if front else math.inf):
            front.append(i)
    return front


def front_time(
    errors: Sequence[float], seconds: Sequence[float], error: float
) -> tuple[float, str | None]:
    """What the solver takes to reach `error`, and whether that lies past an end of its ladder."""
    front = [(seconds[i], errors[i]) for i in unbeaten(seconds, errors)]
    if not front:
        raise CurvbenchError("Every rung of the solver diverged, so there is no front.")
    if not front[-1][1] <= error <= front[0][1]:
        is_better = error < front[-1][1]
        return (front[-1][0], "more accurate") if is_better else (front[0][0], "less accurate")
    log_seconds, log_errors = np.log(front[::-1]).T
    return float(np.exp(np.interp(np.log(error), log_errors, log_seconds))), None


def timed(predictors: Sequence[Predict], test: Samples) -> list[Timing]:
    """On the first few shapes."""
    (warm, cold), samples = np.zeros((2, len(predictors))), 0
    with threadpool_limits(1):  # The solver has one thread, so a network gets no more.
        for predict in predictors:
            _seconds(predict, next(_runs(test)))  # Compiles it.
        for copies in _on_fresh_shapes(test, len(predictors)):
            samples += sum(map(len, copies[0]))
            for i, (predict, steps) in enumerate(zip(predictors, copies, strict=True)):
                first, *again = (_seconds(predict, steps) for _ in range(1 + REPEATS))
                cold[i] += first
                warm[i] += min(again)
    return list(map(Timing, (warm / samples).tolist(), (cold / samples).tolist()))


def _runs(test: Samples) -> Iterator[list[Inputs]]:
    return ([batch.inputs for batch in steps] for steps in test.scored(BATCH))


def _on_fresh_shapes(test: Samples, copies: int) -> Iterator[list[list[Inputs]]]:
    """Each run of steps, on so many copies of its shape, which no cache has seen."""
    for shape, runs in islice(groupby(_runs(test), lambda steps: steps[0].domain), TIMED_SHAPES):
        fresh = [_unseen(shape) for _ in range(copies)]
        for steps in runs:
            yield [[replace(inputs, domain=domain) for inputs in steps] for domain in fresh]


def _unseen(shape: Domain) -> Domain:
    """A copy with a fingerprint of its own, since the harness also keeps shapes by that."""
    vars(copy := shape.copy())["fingerprint"] = uuid4().hex
    return copy


def _seconds(predict: Predict, steps: Sequence[Inputs]) -> float:
    for _ in roll_out(stopwatch := Stopwatch(predict), steps):
        pass
    return stopwatch.seconds


@lru_cache
def _scored_ladder(path: Path, fingerprint: str) -> list[Rung]:
    """It is the same for every model of a sweep. The fingerprint tells a replaced dataset."""
    dataset, rungs = Dataset(path), []
    for n in ladder(dataset):
        fit = fit_model(find_model("simulator"), dataset, Options(model_args={"refinements": n}))
        error = main_score(_solver(dataset, fit.chosen), dataset.samples("test"), BATCH)
        rungs.append(Rung(fit.chosen, error))
    return rungs


def _solver(dataset: Dataset, settings: Mapping[str, Any]) -> Predict:
    train = dataset.samples("train")
    solver = fit_predictor(find_model("simulator"), settings, dataset.problem, train, seed=0)
    return partial(checked_prediction, "simulator", solver)


def _generation_seconds(dataset: Dataset) -> float:
    """Of the training and validation data, from the time of one block."""
    if (generator := generator_of(dataset)) is None:
        return 0.0
    first, *others = generator.chunks()
    generator.made(others[-1][:1])  # Compiles it.
    start = time.perf_counter()
    generator.made(first)
    return (time.perf_counter() - start) / len(first) * int(np.sum(dataset.split != Split.TEST))


def summary(report: Report) -> str:
    beyond = report["beyond_front"] and f" (it is {report['beyond_front']} than every rung)"
    return (
        f"{1000 * report[SECONDS]:.3g} ms a sample; speed-up over the simulator "
        f"{report['speedup']:.3g}×{beyond or ''}, or {report['speedup_cold']:.3g}× on a new shape"
    )


def is_sound(report: Report) -> bool:
    times = [rung["seconds"] for rung in report["front"]]
    amounts = report["speedup"], report["speedup_cold"], *times
    return all(map(is_amount, amounts)) and "beyond_front" in report
