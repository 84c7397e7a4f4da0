"""A target on its own rows, which are the vertices, the cells, or just one for a number."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curvbench.core.arrays import Floats, Mask
from curvbench.datasets.carrying import mean_of


@dataclass(frozen=True, eq=False)
class Target:
    """Of some samples. All three are zero where it is masked."""

    values: Floats  # (sample, row, component)
    weights: Floats  # (sample, row)
    variation: Floats  # like `values`: what `field_l2` is relative to

    @classmethod
    def of(cls, values: Floats, areas: Floats, spread: float | None = None) -> Self:
        """NaN is masked. A number varies by its `spread`, and a vector keeps its mean."""
        weights = areas * ~np.isnan(values[..., 0])
        known = weights[..., None] > 0
        variation = values = np.where(known, values, 0)
        if spread is not None:
            variation = np.full_like(values, spread)
        elif values.shape[-1] == 1:  # From one of its values, a constant leaves exactly nothing.
            variation = values - np.take_along_axis(values, known.argmax(1, keepdims=True), 1)
            variation -= mean_of(variation, weights[..., None])
        return cls(values, weights, variation * known)

    @property
    def known(self) -> Mask:
        """(sample, row)"""
        return self.weights > 0

    def error_of(self, prediction: Floats) -> Floats:
        return np.where(self.known[..., None], prediction - self.values, 0)
