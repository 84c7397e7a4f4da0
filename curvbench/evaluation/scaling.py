"""The units that every network works in, from training statistics."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.datasets.samples import Inputs, Samples
from curvbench.evaluation.metrics import scoring_batch_size


@dataclass(frozen=True)
class Scaling:
    input_mean: Floats  # (channel,)
    input_scale: Floats
    change_scale: Floats  # (target,)

    @classmethod
    def fit(cls, train: Samples) -> Self:
        origin = train.batch(0).inputs.channels().mean(axis=(0, 1))  # keeps the variance accurate
        sums, squares, change_squares = [], [], []
        for batch in train.batches(scoring_batch_size(train)):
            channels, domain = batch.inputs.channels() - origin, batch.inputs.domain
            sums.append(channels.mean(axis=1).sum(axis=0))
            squares.append((channels**2).mean(axis=1).sum(axis=0))
            change = batch.truth - batch.inputs.extrapolated
            change_squares.append(loss_weights(domain.mass, domain.dirichlet) @ (change**2).sum(0))
        mean, square, change_square = (
            np.sum(parts, axis=0) / len(train) for parts in (sums, squares, change_squares)
        )
        scale = _or_one(np.sqrt(np.maximum(square - mean**2, 0)))
        mean, change_scale = mean + origin, _or_one(np.sqrt(change_square))
        if domain.dirichlet.any():  # The prescribed change is in the output's units.
            mean[-len(change_scale) :], scale[-len(change_scale) :] = 0, change_scale
        return cls(mean, scale, change_scale)

    def encode(self, inputs: Inputs) -> Floats:
        channels = inputs.channels()
        # A closed surface has no prescribed change, which a model from an open one expects.
        if absent := len(self.input_mean) - channels.shape[-1]:
            channels = np.pad(channels, [(0, 0), (0, 0), (0, absent)])
        return (channels - self.input_mean) / self.input_scale

    def target(self, inputs: Inputs, truth: Floats) -> Floats:
        return (truth - inputs.extrapolated) / self.change_scale

    def decode(self, inputs: Inputs, output: Floats) -> Floats:
        return inputs.extrapolated + output * self.change_scale


def loss_weights(mass: Floats, dirichlet: np.ndarray) -> Floats:
    """Each vertex's share of the area that is not prescribed."""
    free = mass * ~dirichlet
    return free / (free.sum() or 1)


def _or_one(scale: Floats) -> Floats:
    return np.where(scale > 0, scale, 1.0)
