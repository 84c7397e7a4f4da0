"""`curvbench evaluate`, as a function."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from curvbench.baselines.predictor import Predictor
from curvbench.core.arguments import File
from curvbench.core.atomic import atomic_file, require_writable
from curvbench.core.entry_points import seed_globals
from curvbench.core.errors import CurvbenchError, NotApplicable, flag, warn
from curvbench.core.user_errors import user_errors
from curvbench.datasets.reader import Dataset
from curvbench.datasets.samples import Samples
from curvbench.evaluation.config import configurable
from curvbench.evaluation.model_spec import ModelSpec
from curvbench.evaluation.probes import FittedModel, probe_names, run_probes
from curvbench.evaluation.probes.clock import children
from curvbench.evaluation.results import machine
from curvbench.evaluation.results.identity import blank_result
from curvbench.evaluation.results.lookup import Run
from curvbench.evaluation.results.pictures import Scene, error_picture
from curvbench.evaluation.results.published import is_published
from curvbench.evaluation.results.record import Result, path_from, storable
from curvbench.evaluation.results.searches import earlier_search
from curvbench.evaluation.saved import SavedRun
from curvbench.generators.tasks import Data, is_task, open_data, required_samples
from curvbench.models.registry import Model, ModelLike
from curvbench.scoring.predictions import (
    Predictions,
    digest_of,
    load_predictions,
    warn_if_implausible,
)
from curvbench.scoring.scores import check_scorable, score_forecast
from curvbench.scoring.stepping import Forecast, Stopwatch, looked_up, stepped
from curvbench.training.budgets import BUDGETS
from curvbench.training.callbacks import Callback, checked_callbacks
from curvbench.training.fit import Fit
from curvbench.training.fitting import checked_prediction, fit_model
from curvbench.training.options import TRAINING, Options


@configurable
def evaluate(
    model: ModelLike | None = None,
    *,
    task: str | None = None,
    data: Data | None = None,
    predictions: Predictions | None = None,
    from_run: Run | None = None,
    weights: Run | None = None,
    probes: str | Iterable[str] = (),
    name: str | None = None,
    out: File | None = None,
    config: File | None = None,
    callbacks: Callback | Sequence[Callback] = (),
    tensorboard: File | None = None,
    **options: Any,
) -> Result:
    """Train or fit a model, and score it once on the test split.

    Give one of `model`, `predictions`, `weights` and `from_run`. The last two also need `model` if
    the saved run is of your own code. All except `from_run` need either `task` or `data`.

    Args:
        model: A built-in name, "FILE.py:Class", "package.module:Class", a class, a function that
            builds a network, or a `functools.partial`. It may also be a network that was trained
            in the units of `TorchDataset`, which is scored as it is.
        task: The name of a task, such as "wrinkle/heat".
        data: A `Dataset`, or its path.
        predictions: Predictions to score in place of a model, in any form that
            `curvbench.score_predictions` takes.
        from_run: A saved run, to which `probes` are added without training it again. Wherever a
            run is asked for, "published:MODEL/TASK" is one that ships with curvbench.
        weights: A saved run, whose network is scored on these data. With `fine_tune=True`, it is
            trained further first.
        probes: The name of a probe, a list of names, or "all". See docs/probes.md.
        name: The model's name on the leaderboard.
        out: The folder in which to save the result and any weights. Without it, nothing is saved.
        config: A TOML file, which may hold any of these arguments except `callbacks`.
        callbacks: A function or a list of them, each called with a `Round` as training goes on.
        tensorboard: A folder in which to log the training.
        **options: The other flags of `curvbench evaluate`: `budget`, `seed`, `device`, `epochs`,
            `train_steps`, `batch_size`, `train_size`, `lr`, `weight_decay`, `loss`, `noise`,
            `unroll`, `augment`, `points`, `ema`, `precision`, `compile`, `correct`, `tune`,
            `literature` and `fine_tune`; and `model_args`, a dictionary of arguments for the
            model's constructor.

    Returns:
        A `Result`. Its `status` says whether the model diverged or does not apply to these data.
    """
    names, (task, data) = probe_names(probes), _sorted_out(task, data)
    # The model's code may change the working folder, even as it is imported.
    folder = None if out is None else Path(out).absolute()
    data = Path(data).absolute() if isinstance(data, str | PathLike) else data
    if from_run is not None:
        asked = Options(**options)
        if predictions is not None or name or weights or asked != Options(device=asked.device):
            raise CurvbenchError("A saved run keeps its settings: --from takes no new ones.")
        if is_published(from_run) and folder is None:
            raise CurvbenchError("A published run stays as it is. Give an --out for its copy.")
        saved = SavedRun.open(from_run, model)
        return saved.probe(names, saved.dataset(task, data), asked.device, folder)
    if (model is None and weights is None) == (predictions is None):
        raise CurvbenchError("Give one of --model, --predictions and --from, or --weights.")
    if predictions is not None and names:
        raise CurvbenchError("A probe needs a model to run, and --predictions has none.")
    if predictions is None:
        options["callbacks"] = checked_callbacks(callbacks, tensorboard)
        spec = ModelSpec.find(model, weights, name)
        found, asked, name = spec.model, spec.options(**options), spec.name
        _warn_of_ignored(found, options)
    else:
        found, asked = None, Options(**options)
    if folder:
        require_writable(folder)
    dataset = open_data(task, data)
    if isinstance(predictions, str | PathLike):
        name = name or Path(predictions).stem
    header, vertices = dataset.header, dataset.domains.most_vertices
    blank = blank_result(found, asked, header.name, header.fingerprint, vertices, header, name)
    blank = with_paths(blank, asked, None if task else dataset.path, folder)
    if found:
        return run_model(blank, found, dataset, asked, names, folder)
    assert predictions is not None
    test = _scored_samples(dataset, blank.split)
    values = load_predictions(predictions, test)
    # Files of one name in different folders are different runs.
    blank = replace(blank, settings={"predictions": digest_of(values)})
    result = _scored(replace(blank, note=header.note), looked_up(values), test)
    warn_if_implausible(result.metrics, test)
    return _save(result, folder, test) if folder else result


def validation_score(
    model: ModelLike, task: str | None = None, *, data: Data | None = None, **options: Any
) -> float:
    """Train or fit a model as `curvbench.evaluate` does, but leave the test split alone.

    Args:
        model: The model, in any form that `curvbench.evaluate` takes.
        task: The name of a task.
        data: A `Dataset` or its path, in place of `task`.
        **options: The options of `curvbench.evaluate` except `literature`, and its `weights`.

    Returns:
        The main metric on the validation split, as a float.
    """
    spec = ModelSpec.find(model, options.pop("weights", None), None)
    if (asked := spec.options(**options)).literature:
        raise CurvbenchError("literature trains on the validation data, so they score nothing.")
    return fit_model(spec.model, open_data(*_sorted_out(task, data)), asked).validation


def _sorted_out(task: str | None, data: Data | None) -> tuple[str | None, Data | None]:
    """A dataset's path may stand for a task, as it does in `sweep` and `TorchDataset`."""
    is_path = task and not is_task(task) and Path(str(task)).is_dir()
    return (None, task) if is_path and data is None else (task, data)


def with_paths(blank: Result, asked: Options, data: Path | None, out: Path | None) -> Result:
    """They are no part of a run's identity, but the command that repeats it needs them."""
    run = asked.origin and asked.origin.run
    departures = blank.departures | ({"weights": path_from(out, run)} if run else {})
    return replace(
        blank, data=None if data is None else path_from(out, data), departures=departures
    )


def _warn_of_ignored(model: Model, options: dict[str, Any]) -> None:
    if not model.is_network:
        unused = Options(**options).unusual().keys() - ({"train_size"} if model.learns else set())
        if flags := ", ".join(flag(name) for name in TRAINING if name in unused):
            warn(f"{model.name} is no network, so it ignores {flags}.")


def run_model(
    blank: Result,
    model: Model,
    dataset: Dataset,
    asked: Options,
    probes: list[str],
    out: Path | None,
    checkpoints: Path | None = None,
) -> Result:
    test, peak_before = _scored_samples(dataset, blank.split), machine.peak_memory()
    bystanders = children() if probes else None
    blank = replace(blank, note=dataset.header.note)
    asked = replace(asked, stem=blank.stem, search=earlier_search(blank, out) if out else None)
    try:
        fit = fit_model(model, dataset, asked, checkpoints)
    except NotApplicable as reason:
        result = replace(blank, status="not-applicable", message=str(reason))
    else:
        result = _tested(_fitted(blank, model, fit, asked), fit, test, peak_before)
    if out:
        if (earlier := result.earlier(out)) and earlier.metrics == result.metrics:
            result = replace(result, probes=earlier.probes)  # They are of the same model.
        keep = partial(_keep, model, fit.predictor, dataset) if result.status == "ok" else None
        result = _save(result, out, test, keep)  # before the probes, which may take long
    if probes and result.status == "ok":
        reports = run_probes(FittedModel(model, fit.predictor, dataset, result, bystanders), probes)
        result = replace(result, probes=result.probes | storable(reports))
        if out:
            result.save(out)
    return result


def _save(
    result: Result, out: Path, test: Samples, keep: Callable[[Result, Path], Result] | None = None
) -> Result:
    """The scores go first, since they are small. An error repeats them."""
    try:
        if keep and not ((earlier := result.earlier(out)) and earlier.weights):
            result.save(out)
        if keep:
            result = keep(result, out)
        result = replace(result, file=result.save(out).absolute())
        if result.picture:
            Scene.keep(out, test)
    except CurvbenchError as error:
        raise CurvbenchError(f"{str(error).rstrip('.')}. {result.summary}.") from error
    return result


def _keep(
    model: Model, predictor: Predictor, dataset: Dataset, result: Result, out: Path
) -> Result:
    if model.has_weights:
        result = replace(result, weights=f"{result.stem}.safetensors")
        with atomic_file(out / str(result.weights)) as path, user_errors("Saving the weights"):
            predictor.save_to(path)
    SavedRun(out / f"{result.stem}.json", result, model).keep_excerpt(predictor, dataset)
    return result


def _scored_samples(dataset: Dataset, split: str) -> Samples:
    if dataset.header.truth == "predicted":
        raise CurvbenchError(f"{dataset.path} holds a model's predictions, not truth to score on.")
    if split == "test":
        dataset.read_through()
    check_scorable(test := required_samples(dataset, split))
    return test


def _fitted(blank: Result, model: Model, fit: Fit, asked: Options) -> Result:
    parameters = fit.predictor.parameter_count
    before = asked.origin.seconds if asked.origin else 0.0
    result = replace(
        blank,
        chosen=storable(fit.chosen),
        search=storable(fit.search),
        history=storable(fit.history),
        cost={
            "parameters": parameters,
            "training_seconds": None if before is None else before + fit.seconds,
            "train_samples_per_second": fit.samples_per_second,
            **({"search_seconds": fit.search_seconds} if fit.search_seconds else {}),
        },
    )
    if not model.is_network:
        return result
    ceiling = BUDGETS[blank.budget].parameter_ceiling
    if asked.trains and ceiling and parameters > ceiling:
        warn(
            f"This model is over the budget's ceiling of {ceiling:,} parameters, so it is ranked "
            "in a separate table."
        )
        assert result.budget_class
        result = replace(result, budget_class=replace(result.budget_class, over=ceiling))
    return replace(result, hardware=machine.hardware(getattr(fit.predictor, "device", None)))


def _tested(result: Result, fit: Fit, test: Samples, peak_before: int) -> Result:
    if math.isinf(fit.validation):
        advice = " Try a lower --lr." if fit.history else ""
        return replace(result, status="diverged", message=f"{result.model} diverged.{advice}")
    seed_globals(result.seed)  # A model that samples then gives this score again when reloaded.
    stopwatch = Stopwatch(partial(checked_prediction, result.model, fit.predictor))
    result = _scored(result, stepped(stopwatch), test)
    usage = {
        "inference_seconds_per_sample": stopwatch.seconds_per_sample,
        "peak_memory_bytes": machine.peak_memory_since(peak_before),
    }
    return replace(result, cost={**result.cost, **usage})


def _scored(result: Result, forecast: Forecast, test: Samples) -> Result:
    scores = score_forecast(forecast, test, result.settings.get("batch_size"))
    if not scores.is_finite:
        message = f"{result.model} diverged: its error on the test split is not finite."
        return replace(result, status="diverged", message=message)
    samples = {
        metric: [[float(f"{term:.6g}") for term in sample] for sample in terms]
        for metric, terms in scores.terms.items()
    }
    return replace(
        result,
        metrics=scores.as_dict(),
        samples=samples,
        groups=None if test.groups is None else test.groups.tolist(),
        picture=error_picture(forecast, test) if result.split == "test" else None,
    )
