"""A network's options in full, and its training at each rate that they ask for."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from curvbench.datasets.protocols import Protocol
from curvbench.datasets.reader import Dataset
from curvbench.datasets.samples import Samples
from curvbench.models.registry import Model
from curvbench.scoring.metrics import METRICS
from curvbench.scoring.scores import main_score
from curvbench.training.budgets import BUDGETS
from curvbench.training.correction import Correction
from curvbench.training.fit import Fit
from curvbench.training.options import Options
from curvbench.training.search import second_rate

if TYPE_CHECKING:
    from curvbench.training.neural import NeuralPredictor


def filled_in(options: Options, model: Model, vertices: int, rules: Protocol) -> Options:
    """With the budget's values, and a network's own, where the user gave none.

    The rate stays None where it is to be searched for.
    """
    budget, is_paper = BUDGETS[options.budget], options.budget == "paper"
    size = getattr(model.cls, "paper_size", {}) if is_paper and not options.origin else {}
    usual: dict[str, Any] = {"batch_size": budget.batch_size_on(vertices)}
    if not (options.epochs or options.train_steps):
        usual |= budget.length(rules.counts_steps)
    if not (options.tune or rules.counts_steps):
        usual["lr"] = (not is_paper and model.searched_rate) or budget.default_rate
    return replace(
        options,
        model_args={**model.default_size, **size, **options.model_args},
        tune=options.tune and not rules.counts_steps,  # There it asks for what happens anyway.
        **{name: getattr(options, name) or value for name, value in usual.items()},
    )


def train_networks(
    model: Model,
    dataset: Dataset,
    options: Options,
    checkpoints: Path | None,
    correction: Correction | None = None,
) -> Iterator[Fit]:
    # Imported here, so that classical models and `verify` start without torch.
    from curvbench.training.neural import NeuralPredictor

    problem, rules = dataset.problem, dataset.header.rules
    train = dataset.samples("train", *["validation"] * options.literature)
    validation = None if options.literature else dataset.samples("validation")
    options = filled_in(options, model, train.domains.most_vertices, rules)
    earlier = None
    for lr in BUDGETS[options.budget].searched_rates if options.tune else [options.lr]:
        predictor = NeuralPredictor(
            model, replace(options, lr=lr, tune=False), validation, checkpoints, correction, earlier
        )
        predictor.fit(problem, train)
        if predictor.history is None:  # There was nothing to train.
            yield Fit(predictor, {}, main_score(predictor.predict, validation or train))
            return
        fit, earlier = _trained(predictor, train), predictor.network
        if predictor.search and (lower := second_rate(predictor.search.errors, fit.validation)):
            yield replace(fit, search=[*fit.search, {**fit.chosen, rules.main: fit.validation}])
            fit = _trained(predictor.retrained(problem, lower), train)
        yield fit


def _trained(predictor: "NeuralPredictor", train: Samples) -> Fit:
    history, schedule, main = predictor.history, predictor.schedule, train.header.rules.main
    assert history is not None
    error = history.least_error if predictor.validation else main_score(predictor.predict, train)
    is_sound = error <= METRICS[main].diverged and not history.diverged
    errors, search_seconds = predictor.search or ({}, None)
    return Fit(
        predictor,
        chosen={"lr": predictor.lr, schedule.unit: schedule.after(history.best_round) or None},
        validation=error if is_sound else math.inf,
        history={"loss": history.loss, "validation": history.validation},
        samples_per_second=history.samples / history.step_seconds,
        seconds=history.seconds + predictor.setup_seconds + (search_seconds or 0),
        search_seconds=search_seconds,
        search=[{"lr": rate, main: error} for rate, error in errors.items()],
    )
