"""Runs into rows: one model with one set of settings, over its seeds."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from curvbench.evaluation.results.grouping import group, is_named, seeds_of_each_model
from curvbench.evaluation.results.marks import is_reference, marks
from curvbench.evaluation.results.record import Result
from curvbench.leaderboard.hardware import machine_of
from curvbench.leaderboard.text import figure, shortened_path
from curvbench.leaderboard.uncertainty import NoisyScore, Ties
from curvbench.models.revisions import arguments_of, is_superseded

OUR_MODELS = ("curvformer", "curvformer2")  # the benchmark's own
NOT_RUN = "not run"
ROUND_OFF = 1e-5  # of a score: two processors may disagree by this much about a solver's


@dataclass(eq=False)
class Row:
    label: str
    runs: list[Result]  # by seed
    is_yours: bool = False  # as opposed to published, in a report that has both
    # These depend on the table, which fills them in.
    rank: int | None = None
    estimates: dict[str, NoisyScore] = field(default_factory=dict)
    ties: Ties | None = None  # None if there is nothing to test with

    @property
    def model(self) -> str:
        return self.runs[0].model

    @property
    def is_ours(self) -> bool:
        return self.runs[0].settings.get("model", self.model) in OUR_MODELS

    @property
    def is_learned(self) -> bool:
        """Under a budget: a network, or its predictions."""
        return self.runs[0].division is not None and not self.is_reference

    @property
    def has_one_seed(self) -> bool:
        """Where that matters: a classical method gives the same score for any seed."""
        return self.is_learned and len(self.runs) == 1 and not self.failure

    @cached_property
    def is_reference(self) -> bool:
        return is_reference(self.runs[0])

    @cached_property
    def failure(self) -> str | None:
        """A model that diverged on any seed has no mean: leaving that seed out would flatter it."""
        return failure([run.status for run in self.runs])

    def values(self, metric: str) -> list[float]:
        """One a seed, or none at all."""
        return self._values.get(metric, [])

    @cached_property
    def _values(self) -> dict[str, list[float]]:
        found: dict[str, list[float]] = defaultdict(list)
        for metric, value in (entry for run in self.runs for entry in run.metrics.items()):
            found[metric] += [] if value is None or self.failure else [value]
        return {metric: own for metric, own in found.items() if len(own) == len(self.runs)}

    def mean(self, metric: str) -> float | None:
        return mean(self.values(metric))

    def deviation(self, metric: str) -> float | None:
        values = self.values(metric)
        if len(values) < 2:
            return None
        return math.hypot(*(np.array(values) - mean(values))) / math.sqrt(len(values) - 1)

    def metric_text(self, metric: str) -> str:
        average, deviation = self.mean(metric), self.deviation(metric)
        if average is None or deviation is None:
            return "" if average is None else figure(average)
        spread = deviation if deviation > ROUND_OFF * abs(average) else 0
        return f"{figure(average)} ± {figure(spread, 2)}"

    def interval_text(self, metric: str) -> str:
        estimate = self.estimates.get(metric)
        return estimate.text if estimate else ""

    @cached_property
    def timed_runs(self) -> list[Result]:
        """Those on the machine of the lowest seed: times from two machines have no mean."""
        timed = [run for run in self.runs if run.cost and run.status == "ok" and not self.failure]
        return [run for run in timed if machine_of(run) == machine_of(timed[0])]

    @property
    def machine(self) -> str | None:
        return next(map(machine_of, self.timed_runs), None)

    def cost(self, name: str) -> float | None:
        return mean([x for run in self.timed_runs if (x := run.cost.get(name)) is not None])


def failure(statuses: Sequence[str]) -> str | None:
    failed = [status for status in statuses if status != "ok"]
    if not failed:
        return None
    share = f" ({len(failed)} of {len(statuses)} seeds)" if len(failed) < len(statuses) else ""
    return failed[0].replace("-", " ") + share


def mean(values: Sequence[float]) -> float | None:
    return math.fsum(value / len(values) for value in values) if values else None


def make_rows(results: Iterable[Result], yours: Container[str]) -> list[Row]:
    """`yours` holds the stems of the runs that are to stand out."""
    models = seeds_of_each_model(results)
    return [
        Row(label, runs, bool(yours) and any(run.stem in yours for run in runs))
        for label, runs in zip(labels(models), models, strict=True)
    ]


def labels(models: Sequence[Sequence[Result]], ignored: Container[str] = ()) -> list[str]:
    """Each model's name, with the settings that are unusual or tell it from a namesake.

    A chosen name stands for its unusual settings.
    """
    named = []
    has_less_data = any("train_size" in runs[0].settings for runs in models)
    namesakes = group((runs[0] for runs in models), lambda run: run.model)
    differing = {runs[0].model: _differing(runs) for runs in namesakes}
    for runs in models:
        run = runs[0]
        unusual = {*run.overrides, "revision"} if is_superseded(run.settings) else {*run.overrides}
        notes = [
            f"{key}={shortened_path(value) if key == 'model' else value}"
            for key, value in _flat_settings(run).items()
            if key not in ignored
            and key not in ("correct", "search_seed")  # Their marks say so in words.
            and (value is not None or key in unusual)
            and ((key in unusual and not is_named(run)) or key in differing[run.model])
        ]
        notes += marks(runs, has_less_data)
        named.append(run.model + (f" ({', '.join(notes)})" if notes else ""))
    return named


def _differing(runs: Iterable[Result]) -> set[str]:
    """The settings that are not the same in all of them."""
    first, *others = map(_flat_settings, runs)
    return {key for x in others for key in x.keys() | first.keys() if x.get(key) != first.get(key)}


def _flat_settings(run: Result) -> dict[str, object]:
    others = {key: value for key, value in run.settings.items() if key != "model_args"}
    return {**arguments_of(run.settings), **others}
