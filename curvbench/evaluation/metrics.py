"""The four scores, in float64. Each sample's terms are kept, so batching cannot matter."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.samples import Batch, Inputs, Samples
from curvbench.datasets.schema import Domain
from curvbench.manifolds import operators

METRICS = ("rel_l2", "rel_h1", "paper_l2", "paper_h1")
SCORING_VALUES = 2**15  # samples times vertices in one batch


@dataclass(frozen=True)
class Scores:
    """For each metric, the squared norms (sample, 2) of the error and of its reference."""

    terms: dict[str, Floats]

    def __getitem__(self, metric: str) -> float:
        error, reference = self.terms[metric].T
        if metric.startswith("rel"):
            return float(np.sqrt(error / reference).mean())
        return float(100 * (error.sum() / reference.sum()))

    def as_dict(self) -> dict[str, float | None]:
        """Without faces there is no gradient, and the H1 metrics are None."""
        return {name: self[name] if name in self.terms else None for name in METRICS}

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(self[name]) for name in self.terms)


def batch_terms(batch: Batch, prediction: Floats) -> dict[str, Floats]:
    inputs, truth = batch.inputs, batch.truth
    error = inputs.impose(prediction) - truth
    change = truth - inputs.impose(inputs.current)
    terms = {}
    for metric, form in _quadratic_forms(inputs.domain).items():
        reference = truth if metric.startswith("rel") else change
        terms[metric] = np.stack(
            [_squared_norm(form, error), _squared_norm(form, reference)], axis=1
        )
    return terms


def score_batches(predictions: Iterable[tuple[Batch, Floats]]) -> Scores:
    with np.errstate(all="ignore"):
        parts = [(batch.index, batch_terms(batch, predicted)) for batch, predicted in predictions]
    order = np.argsort(np.concatenate([index for index, _ in parts]))
    terms = {name: np.concatenate([part[name] for _, part in parts])[order] for name in parts[0][1]}
    if not terms["rel_l2"][:, 1].all():
        raise CurvbenchError(
            "The truth of a sample is zero everywhere, so it has no relative error."
        )
    if not terms["paper_l2"][:, 1].any():
        raise CurvbenchError(
            "The solution never changes where it is not prescribed, so there is nothing to "
            "predict. Use a solution that depends on t, on a mesh with interior vertices."
        )
    return Scores(terms)


def score(
    predict: Callable[[Inputs], Floats], samples: Samples, batch_size: int | None = None
) -> Scores:
    batches = samples.batches(batch_size or scoring_batch_size(samples))
    return score_batches((batch, predict(batch.inputs)) for batch in batches)


def scoring_batch_size(samples: Samples) -> int:
    return max(SCORING_VALUES // samples.domains[0].mesh.vertex_count, 1)


@lru_cache(maxsize=16)
def _quadratic_forms(domain: Domain) -> dict[str, sparse.csr_array]:
    mass = sparse.diags_array(domain.mass, format="csr")
    forms = {"rel_l2": mass, "paper_l2": mass}
    if len(domain.mesh.faces):
        gradient = operators.vertex_gradient(domain.mesh)
        forms["rel_h1"] = mass + operators.stiffness(domain.mesh)
        forms["paper_h1"] = mass + gradient.T @ sparse.diags_array(domain.mass.repeat(3)) @ gradient
    return forms


def _squared_norm(form: sparse.csr_array, values: Floats) -> Floats:
    """xᵀAx for each sample of (sample, vertex, target), summed over the targets."""
    return np.array([(sample * (form @ sample)).sum() for sample in values])
