"""`curvbench evaluate`, as a function."""

import json
import math
import time
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.atomic import atomic_file, require_writable
from curvbench.core.errors import CurvbenchError, NotApplicable, warn
from curvbench.datasets.reader import Dataset
from curvbench.datasets.samples import Inputs, Samples
from curvbench.evaluation import machine
from curvbench.evaluation.budgets import BUDGETS
from curvbench.evaluation.fitting import (
    Fit,
    Options,
    checked_prediction,
    fit_model,
    required_samples,
)
from curvbench.evaluation.metrics import Scores, score, score_batches, scoring_batch_size
from curvbench.evaluation.predictions import load_predictions
from curvbench.evaluation.registry import Model, find_model
from curvbench.evaluation.results import Result
from curvbench.generators.tasks import load_task

Data = str | PathLike[str] | Dataset


def evaluate(
    model: str | type | None = None,
    *,
    task: str | None = None,
    data: Data | None = None,
    predictions: str | PathLike[str] | np.ndarray | None = None,
    name: str | None = None,
    out: str | PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Fit a model, or take `predictions`, and score it once on the test split of `task` or `data`.

    The options are `budget`, `seed`, `device`, `model_args` (a dict), `epochs`, `lr`,
    `batch_size` and `tune`. With `out`, the result and any weights are saved in that folder.
    """
    if (model is None) == (predictions is None):
        raise CurvbenchError("Give one of --model and --predictions.")
    asked = Options(**options)
    found = None if model is None else find_model(model)
    if out is not None:
        require_writable(Path(out))
    dataset = open_data(task, data)
    dataset.read_through()
    test = required_samples(dataset, "test")
    vertices = dataset.domains[0].mesh.vertex_count
    blank = Result(
        model=name or (found.name if found else "predictions"),
        task=dataset.header.name,
        seed=asked.seed,
        budget=asked.budget,
        status="ok",
        fingerprint=dataset.header.fingerprint,
        settings=_storable(asked.settings(found, vertices)) if found else {},
        division=asked.budget if not found or found.is_network else None,
        data=None if task else str(dataset.path),
        versions=machine.versions(),
        hardware=machine.hardware(),
    )
    if found:
        result = _run_model(blank, found, dataset, test, asked, None if out is None else Path(out))
    else:
        assert predictions is not None
        if name is None and not isinstance(predictions, np.ndarray):
            blank = replace(blank, model=Path(predictions).stem)
        result = _score_predictions(blank, load_predictions(predictions, test), test)
    if out is not None:
        result.save(Path(out))
    return result


def validation_score(
    model: str | type, task: str | None = None, *, data: Data | None = None, **options: Any
) -> float:
    """Fit as `evaluate` does, and return the validation `paper_l2`: for developing a model."""
    return fit_model(find_model(model), open_data(task, data), Options(**options)).validation


def open_data(task: str | None, data: Data | None) -> Dataset:
    if task is not None and data is None:
        return load_task(task)
    if task is None and data is not None:
        return data if isinstance(data, Dataset) else Dataset(data)
    raise CurvbenchError("Give one of --task and --data.")


def _score_predictions(blank: Result, values: np.ndarray, test: Samples) -> Result:
    batches = test.batches(scoring_batch_size(test))
    scores = score_batches((batch, values[batch.index].astype(float)) for batch in batches)
    return _scored(replace(blank, self_reported=True), scores)


def _run_model(
    blank: Result, model: Model, dataset: Dataset, test: Samples, asked: Options, out: Path | None
) -> Result:
    try:
        fit = fit_model(model, dataset, asked)
    except NotApplicable as reason:
        return replace(blank, status="not-applicable", message=str(reason))
    cost = {
        "parameters": fit.predictor.parameter_count,
        "training_seconds": fit.seconds,
        "train_samples_per_second": (fit.history or {}).get("samples_per_second"),
    }
    result = replace(
        blank, chosen=_storable(fit.chosen), search=_storable(fit.search), history=fit.history
    )
    if model.is_network:
        division = _division(asked, blank.settings, fit, test.domains[0].mesh.vertex_count)
        device = fit.predictor.geometry(test.domains[0]).device  # type: ignore[attr-defined]
        result = replace(result, division=division, hardware=machine.hardware(device))
    if math.isinf(fit.validation):
        message = f"{result.model} diverged." + " Try a lower --lr." * model.is_network
        return replace(result, status="diverged", message=message, cost=cost)

    durations = []

    def timed(inputs: Inputs) -> Floats:
        start = time.perf_counter()
        prediction = checked_prediction(model.name, fit.predictor, inputs)
        durations.append(time.perf_counter() - start)
        return prediction

    scores = score(timed, test, blank.settings.get("batch_size"))
    cost["inference_seconds_per_sample"] = sum(durations) / len(test)
    cost["peak_memory_bytes"] = machine.peak_memory()
    result = _scored(replace(result, cost=cost), scores)
    if model.is_network and out is not None:
        result = replace(result, weights=f"{result.stem}.safetensors")
        with atomic_file(out / f"{result.stem}.safetensors") as path:
            fit.predictor.save(path)  # type: ignore[attr-defined]
    return result


def _scored(result: Result, scores: Scores) -> Result:
    if not scores.is_finite:
        message = f"{result.model} diverged: its error on the test split is not finite."
        return replace(result, status="diverged", message=message)
    samples = {
        metric: [[float(f"{term:.6g}") for term in sample] for sample in terms]
        for metric, terms in scores.terms.items()
    }
    return replace(result, metrics=scores.as_dict(), samples=samples)


def _division(asked: Options, settings: dict[str, Any], fit: Fit, vertices: int) -> str:
    budget, parts = BUDGETS[asked.budget], [asked.budget]
    if settings["epochs"] != budget.epochs:
        parts.append(f"epochs {settings['epochs']}")
    if settings["batch_size"] != budget.batch_size_on(vertices):
        parts.append(f"batch size {settings['batch_size']}")
    if budget.parameter_ceiling and fit.predictor.parameter_count > budget.parameter_ceiling:
        parts.append(f"over {budget.parameter_ceiling:,} parameters")
        warn(f"This model has {parts[-1]}, the {asked.budget} budget's ceiling, so it ranks apart.")
    return ", ".join(parts)


def _storable(settings: Any) -> Any:
    """As a result file will hold them. What JSON cannot hold becomes its repr."""
    return json.loads(
        json.dumps(settings, default=lambda x: x.item() if isinstance(x, np.generic) else repr(x))
    )
