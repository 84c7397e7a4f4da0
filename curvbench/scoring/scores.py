"""Scores a split, in float64. Each sample's terms are kept, so batching cannot matter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError, warn
from curvbench.datasets.inputs import Batch, Placed
from curvbench.datasets.protocols import ONE_STEP_METRICS
from curvbench.datasets.samples import Samples
from curvbench.scoring.integrals import IntegralErrors
from curvbench.scoring.metrics import METRICS, as_pooled, over_fields, reduce
from curvbench.scoring.physical import PhysicalErrors
from curvbench.scoring.stepping import Forecast, Predict, stepped


@dataclass(frozen=True)
class Scores:
    """For each metric, the squared norms (sample, 2) of the error and of its reference."""

    terms: dict[str, Floats]
    listed: Sequence[str]  # with those that these data do not define, such as H1 without faces

    def __getitem__(self, metric: str) -> float:
        with np.errstate(all="ignore"):
            return float(reduce(metric, self.terms[metric]))

    def as_dict(self) -> dict[str, float | None]:
        return dict.fromkeys(self.listed) | {name: self[name] for name in self.terms}

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(self[name]) for name in self.terms)


def score(predict: Predict, samples: Samples, batch_size: int | None = None) -> Scores:
    return score_forecast(stepped(predict), samples, batch_size)


def main_score(predict: Predict, samples: Samples, batch_size: int | None = None) -> float:
    """It needs no H1 forms, which are slow to build where each sample has its own shape."""
    scores = score_forecast(stepped(predict), samples, batch_size, h1=False)
    return scores[samples.header.rules.main]


def score_forecast(
    forecast: Forecast, samples: Samples, batch_size: int | None = None, *, h1: bool = True
) -> Scores:
    """By the dataset's protocol. Without `h1`, physical errors and integrals are left out too."""
    header, rules = samples.header, samples.header.rules
    # Where the usual scores would hide a field, or shrink with an offset.
    could_hide = not rules.is_planar and (len(header.targets) > 1 or not header.order)
    metrics = [*rules.metrics, *["field_l2", "field_h1"] * (could_hide and samples.windows == 1)]
    h1 = h1 and len(samples.domains[samples.shape_index[0]].mesh.faces) > 0
    names = [name for name in dict.fromkeys(metrics) if h1 or not METRICS[name].has_gradient]
    raw = {name: np.empty((len(samples), len(samples.header.targets), 2)) for name in names}
    physical, integrals = PhysicalErrors(samples), IntegralErrors(samples)
    with np.errstate(all="ignore"):
        for batch, prediction in forecasts(forecast, samples, batch_size):
            for name in names:
                raw[name][batch.index] = METRICS[name].terms(batch, prediction)
            if h1:
                physical.add(batch, prediction)
                integrals.add(batch, prediction)
        terms = dict(part for name in names for part in _gathered(name, raw[name], samples))
        terms |= physical.terms | (integrals.terms if h1 else {})
    if samples.numbers and not terms[rules.main][:, 1].any():
        raise CurvbenchError(
            f"{samples.numbers[0]} is the same in every sample, or is masked in all of this split, "
            "so it has no score."
        )
    if header.posed and not terms[rules.main][:, 1].any():
        raise CurvbenchError("The solution does not vary over the surface, so it has no score.")
    if not terms[rules.main][:, 1].any():
        raise CurvbenchError(
            "The solution never changes where it is not prescribed, so there is nothing to "
            "predict. Use a solution that depends on t, on a mesh with interior vertices."
        )
    defined = {name: values for name, values in terms.items() if values[:, 1].any()}
    return Scores(defined, [*ONE_STEP_METRICS, *rules.metrics, *terms])


def score_truth(samples: Samples) -> Scores:
    """Its errors are zero, and stand beside the norms that every model's are relative to."""
    return score_forecast(lambda steps: ((b, truth_of(b)) for b in steps), samples, h1=False)


def truth_of(batch: Batch) -> Floats | Placed:
    """As a prediction without any error."""
    return batch.truth if batch.is_plain else {n: x.values for n, x in batch.targets.items()}


def check_scorable(test: Samples) -> None:
    """Before any training, refuse data that have no score, and name samples that have none."""
    exact = score_truth(test)
    if len(zero := np.flatnonzero(exact.terms.get("rel_l2", np.zeros((len(test), 2)))[:, 1] == 0)):
        others = f", and in {len(zero) - 1:,} more" if len(zero) > 1 else ""
        warn(
            f"The truth is zero everywhere in test sample {zero[0]} (trajectory "
            f"{test.trajectories[zero[0] // test.windows]}){others}. It has no relative error, so "
            "rel_l2 and rel_h1 leave it out."
        )


def forecasts(
    forecast: Forecast, samples: Samples, batch_size: int | None = None
) -> Iterator[tuple[Batch, Any]]:
    """Each batch and its prediction. A rollout's change counts from the last state given."""
    for steps in samples.scored(batch_size or samples.batch_size):
        given = None
        for batch, prediction in forecast(steps):
            given = given or batch.inputs.fields
            yield replace(batch, inputs=replace(batch.inputs, fields=given)), prediction


def _gathered(name: str, terms: Floats, samples: Samples) -> Iterator[tuple[str, Floats]]:
    """From (sample, target, 2) to the terms of a metric, and of any targets scored apart."""
    header, over = samples.header, METRICS[name].over
    if over == "balanced":
        totals = terms[..., 1:].sum(axis=0)
        terms = terms / np.where(totals > 0, totals, np.inf)
    elif over != "sample":
        terms = terms.reshape(-1, samples.windows, *terms.shape[1:]).sum(axis=1)
    if over == "field":
        for place in map(header.targets.index, samples.numbers):
            terms[:, place] = as_pooled(terms[:, place])
        yield name, over_fields(terms)
        yield from ((f"{name}/{field}", terms[:, i]) for i, field in enumerate(header.targets))
        return
    yield name, terms.sum(axis=1)
    if name == "paper_l2" and len(header.targets) > 1 and not header.rules.is_planar:
        yield from ((f"{name}/{field}", terms[:, i]) for i, field in enumerate(header.targets))
    for part, targets in header.parts.items() if name == header.rules.main else ():
        yield f"{name}_{part}", terms[:, np.isin(header.targets, targets)].sum(axis=1)
