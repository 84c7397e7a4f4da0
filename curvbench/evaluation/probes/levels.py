"""The classical solvers' levels on a dataset, fitted and scored once for all its models."""

import time
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.progress import progress
from curvbench.datasets.reader import Dataset
from curvbench.datasets.schema import Split
from curvbench.evaluation.probes.clock import Racer, one_thread
from curvbench.generators.build import generator_of
from curvbench.models.registry import find_model
from curvbench.scoring.scores import score_forecast
from curvbench.scoring.stepping import stepped
from curvbench.training.fitting import checked_prediction, fit_model
from curvbench.training.options import Options

SOLVERS = ("simulator", "calibrated")
BATCH = 8


class SolverLevel(NamedTuple):
    racer: Racer
    refinements: int
    terms: Floats  # of the main metric, on the test split


@lru_cache(1)
def levels_on(path: Path, fingerprint: str) -> list[SolverLevel]:
    """The fingerprint tells a replaced dataset."""
    dataset, levels = Dataset(path), []
    test, main = dataset.samples("test"), dataset.header.rules.main
    wanted = [(model, n) for model in map(find_model, SOLVERS) for n in model.cls.levels(dataset)]
    with progress("Scoring the solvers", len(wanted)) as advance:
        for model, n in wanted:
            solver = fit_model(model, dataset, Options(model_args={"refinements": n})).predictor
            forecast = stepped(partial(checked_prediction, model.name, solver))
            terms = score_forecast(forecast, test, BATCH, h1=False).terms[main]
            levels.append(SolverLevel(Racer(model.name, solver), n, terms))
            advance()
    return levels


@lru_cache
def generation_seconds(path: Path, fingerprint: str) -> float:
    """Of the training and validation data, from the CPU time of one block."""
    if (generator := generator_of(dataset := Dataset(path))) is None:
        return 0.0
    first, *others = generator.chunks()
    with one_thread():
        generator.made(others[-1][:1])  # Compiles it.
        start = time.process_time()
        generator.made(first)
        seconds = time.process_time() - start
    return seconds / len(first) * int(np.sum(dataset.split != Split.TEST))
