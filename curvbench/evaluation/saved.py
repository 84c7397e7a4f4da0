"""A finished run, as a predictor again."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from curvbench.baselines.predictor import Predictor
from curvbench.core.atomic import atomic_file
from curvbench.core.doors import seed_globals
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.reader import Dataset
from curvbench.evaluation.blame import blame
from curvbench.evaluation.probes import Subject, run_probes
from curvbench.evaluation.probes.clock import children
from curvbench.evaluation.provenance import released_digest
from curvbench.evaluation.registry import Given, Model, find_model, registered_models
from curvbench.evaluation.results.published import is_published, published_run
from curvbench.evaluation.results.record import Result, path_from, storable
from curvbench.evaluation.scoring.metrics import METRICS, protocol_of, reduce
from curvbench.evaluation.scoring.scores import score_forecast
from curvbench.evaluation.scoring.stepping import stepped
from curvbench.evaluation.training.correction import SOLVER, Correction
from curvbench.evaluation.training.fitting import (
    checked_prediction,
    correction_by,
    fit_predictor,
    new_predictor,
)
from curvbench.evaluation.training.options import Options
from curvbench.evaluation.training.subsets import with_train_size
from curvbench.generators.tasks import Data, open_data

Run = str | PathLike[str] | Result
CHECKED_TRAJECTORIES = 16
REDRAWS = 6
LISTED = 12  # results of a folder, in a message
TOLERANCE = 0.02  # of a score: rounding on another machine stays well within it
ROUND_OFF = 1e-5  # of what the error is relative to


def is_same_score(metric: str, now: float, then: float) -> bool:
    known = METRICS.get(metric.partition("/")[0])
    floor = 100 * ROUND_OFF**2 if known and known.is_pooled else ROUND_OFF
    return math.isclose(now, then, rel_tol=TOLERANCE, abs_tol=floor)


@dataclass(frozen=True)
class SavedRun:
    path: Path
    result: Result
    model: Model

    @classmethod
    def open(cls, run: Run, model: Given | None = None) -> Self:
        """A result file may come from anyone, so code that it names runs only if `model` does."""
        path = _result_file(run, model)
        result = Result.load(path)
        if result.status != "ok" or result.self_reported:
            raise CurvbenchError(f"{path} holds no model: the run failed, or was self-reported.")
        reference = result.settings.get("model")
        model = None if _is_label_of(result, model) else model
        if model is None and reference not in registered_models():
            raise CurvbenchError(
                f"This run's model is the user's own, {reference!r}. Name it again with --model."
            )
        found = find_model(str(reference) if model is None else model)
        if not _is_run_of(result, found):
            raise CurvbenchError(f"{path} is a run of {reference}, not of {found.reference}.")
        stored = result.settings.get("source")
        if (
            stored
            and found.source_digest
            and stored not in (found.source_digest, released_digest(found.cls))
        ):
            raise CurvbenchError(
                f"The code of {found.name}, or code that it imports, is not what it was when this "
                "run was made. Restore it, or evaluate the new code afresh."
            )
        return cls(path, result, found)

    @property
    def weights(self) -> Path:
        return self.path.with_name(Path(self.result.weights or "none").name)

    def dataset(self, task: str | None = None, data: Data | None = None) -> Dataset:
        """The one that the run was fitted on. Name it if it has moved."""
        if task is None and data is None:
            if self.result.data is None:
                task = self.result.task
            elif not (data := self.path.resolve().parent / self.result.data).exists():
                raise CurvbenchError(
                    f"This run's dataset is no longer at {data}. Name it with --data."
                )
        dataset = open_data(task, data)
        if dataset.header.fingerprint != self.result.fingerprint:
            raise CurvbenchError(
                f"{self.path} was fitted on {self.result.task}, not on {dataset.header.name}."
            )
        return dataset

    def predictor(self, dataset: Dataset, device: str = "auto") -> Predictor:
        """The model that was scored: on the first test trajectories, it must score as it did."""
        dataset, result = self.dataset(data=dataset), self.result
        predictor, test = self.rebuilt(dataset, device), dataset.samples("test")
        few = slice(None if test.numbers else CHECKED_TRAJECTORIES)  # A number's score is pooled.
        some = replace(test, trajectories=test.trajectories[few], shape_index=test.shape_index[few])
        metric = protocol_of(result.metrics).probed
        terms = np.array(result.samples.get(metric, [[np.nan] * 2]), float)
        then = float(reduce(metric, terms[: len(terms) * len(some) // len(test) or 1]))
        seed_globals(result.seed)
        forecast = stepped(partial(checked_prediction, self.model.name, predictor))
        size = result.settings.get("batch_size")
        scores = (score_forecast(forecast, some, size, h1=False)[metric] for _ in range(REDRAWS))
        if is_same_score(metric, now := next(scores), then):
            return predictor
        if self.model.source_digest is None and not result.weights and now < then:
            return predictor  # A built-in solver has become more accurate.
        # A model that samples from a generator of its own never repeats a score.
        if not abs(now - then) <= 2 * np.ptp([now, *scores]):
            raise CurvbenchError(
                f"Reloaded, {result.model} scores {now:.4g} in {metric} where it had {then:.4g}, "
                "so it is not the same model. Its weights were replaced, or some of its state is "
                "not saved: keep tensors with `register_buffer`, and layers in an "
                "`nn.ModuleList`. Then evaluate it afresh."
            )
        return predictor

    def rebuilt(self, dataset: Dataset, device: str) -> Predictor:
        """From its file, if it has one. Otherwise it is fitted again, as it was chosen."""
        result = self.result
        if not (self.model.is_network or result.weights):
            train = with_train_size(dataset, result.settings.get("train_size")).samples("train")
            return fit_predictor(self.model, result.chosen, dataset.problem, train, result.seed)
        if not result.weights:
            raise CurvbenchError(f"{self.path} was saved without its weights. Evaluate it again.")
        correction = self._correction(dataset) if result.settings.get("correct") else None
        seed_globals(result.seed)  # so that what a constructor draws is drawn again
        with blame(f"Loading {self.model.name}"):
            predictor: Predictor
            if self.model.is_network:
                from curvbench.evaluation.training.neural import NeuralPredictor

                arguments = self.model.arguments_in(result.settings)
                options = Options(device=device, model_args=arguments)
                predictor = NeuralPredictor(self.model, options, correction=correction)
            else:
                predictor = new_predictor(self.model, result.chosen)
            predictor.load_from(self.weights, dataset.problem)
        return predictor

    def _correction(self, dataset: Dataset) -> Correction:
        if not isinstance(settings := self.result.chosen.get(SOLVER), dict):
            raise CurvbenchError(f"{self.path} is damaged: it lacks the settings of {SOLVER}.")
        problem, train = dataset.problem, dataset.samples("train")
        return correction_by(
            fit_predictor(find_model(SOLVER), settings, problem, train, self.result.seed)
        )

    def probe(
        self, names: Sequence[str], dataset: Dataset, device: str, out: Path | None
    ) -> Result:
        """The result with these probes too, saved in its own place or in the folder `out`."""
        bystanders, predictor = children(), self.predictor(dataset, device)
        subject = Subject(self.model, predictor, dataset, self.result, bystanders)
        probes = self.result.probes | storable(run_probes(subject, list(names)))
        result = replace(self.result, probes=probes)
        if out is None or out.resolve() == self.path.resolve().parent:
            result.write(self.path)
            return result
        if result.data:
            result = replace(result, data=path_from(out, dataset.path))
        if result.weights:
            with atomic_file(out / self.weights.name) as copy:
                shutil.copyfile(self.weights, copy)
        return replace(result, file=result.save(out).absolute())


def _is_run_of(result: Result, model: Model) -> bool:
    name = str(result.settings.get("model")).rpartition(":")[2]
    return name in (model.name, model.cls.__qualname__)


def _is_label_of(result: Result, model: Given | None) -> bool:
    """Whether it is the name of the run's row, which chooses a run but names no code."""
    return isinstance(model, str) and model == result.model and ":" not in model


def _result_file(given: Run, model: Given | None) -> Path:
    """From a result, its file, its weights, or a folder that holds just one, or one of `model`."""
    if isinstance(given, Result):
        if given.file is None:
            raise CurvbenchError(
                "This result was not saved, nor its model. Give `evaluate` an `out`."
            )
        return given.file
    if is_published(given):
        return published_run(str(given))
    if not (run := Path(given)).is_dir():
        return run if run.suffix.lower() == ".json" else run.with_suffix(".json")
    if len(files := sorted(run.glob("*.[jJ][sS][oO][nN]"))) == 1:
        return files[0]
    results, whose = [Result.load(file) for file in files], ""
    if files and model is not None:
        if named := [result for result in results if _is_label_of(result, model)]:
            results, whose = named, f" of {model}"
        else:
            whose = f" of {(found := find_model(model)).name}"
            results = [result for result in results if _is_run_of(result, found)]
    if len(results) != 1:
        by_model = ", or choose one with --model" * (len(results) > 1 and not whose)
        listed = "".join(
            f"\n  {Path(str(x.file)).name}: {x.model}, seed {x.seed}, {x.division or x.budget}"
            for x in results[:LISTED]
        )
        raise CurvbenchError(
            f"{run} holds {len(results)} results{whose}. Name one's .json file{by_model}.{listed}"
        )
    return Path(str(results[0].file))
