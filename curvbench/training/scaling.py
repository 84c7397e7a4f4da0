"""The units that every network works in, from training statistics."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from array_api_compat import array_namespace

from curvbench.core.arrays import Array, Floats, Indices, constant
from curvbench.datasets.fields import channels_of
from curvbench.datasets.inputs import Inputs
from curvbench.datasets.samples import Samples
from curvbench.datasets.schema import Header
from curvbench.datasets.shapes import Domain
from curvbench.pdes.problem import BoundaryValueProblem

ROUND_OFF = 1e-13  # of a mean: a deviation below this is none
POSITION, NORMAL, SIZE = [0, 1, 2], [3, 4, 5], [6]  # the columns of `placement`
READ_SHAPES = 64
LEAST_SPREAD = 0.05  # of the size

Guide = Callable[[Inputs], Inputs]  # from what a predictor is given to what its network sees


def unguided(inputs: Inputs) -> Inputs:
    return inputs


@dataclass(frozen=True)
class Scaling:
    """Its methods take NumPy's arrays or torch's tensors, and return the same kind."""

    input_mean: Floats  # (channel,)
    input_scale: Floats
    change_scale: Floats
    # Zero except where a whole field is predicted, whose mean may dwarf its variation.
    change_mean: Floats = field(default_factory=lambda: np.zeros(1))
    # (vector, xyz): their channels. A vector has one scale and no offset, so that it can turn.
    in_vectors: Indices = field(default_factory=lambda: np.zeros((0, 3), int))
    out_vectors: Indices = field(default_factory=lambda: np.zeros((0, 3), int))
    # The columns of `placement` that make the last channels.
    placed: Indices = field(default_factory=lambda: np.zeros(0, int))
    # If a network sees only so many vertices at once, that one number.
    points: Indices = field(default_factory=lambda: np.zeros(0, int))

    @classmethod
    def fit(
        cls,
        train: Samples,
        guide: Guide = unguided,
        earlier: Self | None = None,
        *,
        is_rotated: bool = False,
    ) -> Self:
        """The `earlier` one of a trained network decides which channels there are."""
        header, first = train.header, train.batch(0)
        seen = guide(first.inputs)
        columns, centres = seen.columns, not header.order
        in_vectors = _vector_channels([name for name, _ in columns], seen.vectors)
        out_vectors = _vector_channels(header.targets, train.vectors)
        # Moments about a typical value keep the variance accurate.
        origin = seen.side_by_side(columns).mean(axis=(0, 1))
        rest = (first.truth - seen.extrapolated).mean(axis=(0, 1))
        rest *= centres and not header.rules.is_planar
        origin[in_vectors] = rest[out_vectors] = 0
        sums, squares, change_sums, change_squares, is_prescribed = [], [], [], [], False
        masked = np.zeros(len(rest))
        for batch in train.batches(train.batch_size):
            seen = guide(batch.inputs)
            channels, domain = seen.side_by_side(columns) - origin, seen.domain
            sums.append(channels.mean(axis=1).sum(axis=0))
            squares.append((channels**2).mean(axis=1).sum(axis=0))
            change, weights = batch.truth - seen.extrapolated - rest, loss_weights(domain)
            if batch.known is not None:  # Each sample counts by the share of it that is known.
                change, masked = change * batch.known, masked + weights @ (~batch.known).sum(0)
            change_sums.append(weights @ change.sum(0))
            change_squares.append(weights @ (change**2).sum(0))
            is_prescribed |= bool(domain.dirichlet.any())
        mean, square = (np.sum(parts, axis=0) / len(train) for parts in (sums, squares))
        change_mean, change_square = (
            np.sum(parts, axis=0) / (len(train) - masked).clip(ROUND_OFF)
            for parts in (change_sums, change_squares)
        )
        mean, scale = _standardised(origin, mean, square, in_vectors)
        change_mean, change_scale = _standardised(
            rest, change_mean * centres, change_square, out_vectors
        )
        # The prescribed change is an input too, in the output's units.
        placed = earlier.placed if earlier else columns_for(header, is_rotated)
        if len(earlier.input_mean) > len(mean) + len(placed) if earlier else is_prescribed:
            in_vectors = np.r_[in_vectors, len(mean) + out_vectors]
            mean, scale = np.r_[mean, change_mean], np.r_[scale, change_scale]
        if len(placed):
            middles, scales = _placement_moments(train)
            mean, scale = np.r_[mean, middles[placed]], np.r_[scale, scales[placed]]
        return cls(mean, scale, change_scale, change_mean, in_vectors, out_vectors, placed)

    def encode(self, inputs: Inputs) -> Array:
        x = inputs.side_by_side(inputs.columns)
        mean, scale = self.like(x, "input_mean"), self.like(x, "input_scale")
        xp, count, last = array_namespace(x), x.shape[-1], len(mean) - len(self.placed)
        parts = [(x - mean[:count]) / scale[:count]]
        if count < last:
            parts.append(inputs.where_prescribed(self.target(inputs, inputs.boundary), 0.0))
        if len(self.placed):
            own = constant(x, placement, inputs.domain)[:, self.like(x, "placed")]
            parts.append((own - mean[last:]) / scale[last:] + xp.zeros_like(x[..., :1]))
        return xp.concat(parts, axis=-1) if parts[1:] else parts[0]

    def target(self, inputs: Inputs, truth: Array) -> Array:
        change = truth - inputs.extrapolated - self.like(truth, "change_mean")
        return change / self.like(truth, "change_scale")

    def decode(self, inputs: Inputs, output: Array) -> Array:
        usual = inputs.extrapolated + self.like(output, "change_mean")
        return usual + output * self.like(output, "change_scale")

    def like(self, other: Array, name: str) -> Array:
        """The attribute of this name, in the library and on the device of `other`."""
        return constant(other, getattr, self, name)


def loss_weights(domain: Domain) -> Floats:
    """Each vertex's share of what is not prescribed."""
    free = domain.weights * ~domain.dirichlet
    return free / (free.sum() or 1)


def placement(domain: Domain) -> Floats:
    """(vertex, 7): where it lies, which way it faces (zero in a cloud), and its shape's size.

    A user's results may depend on any of these, and many networks are blind to them by design.
    """
    points = domain.mesh.vertices
    return np.c_[points, domain.vertex_normals, np.full(len(points), domain.mass.sum() ** 0.5)]


def columns_for(header: Header, is_rotated: bool = False) -> Indices:
    """What a network gets of `placement`. One that is trained on turned shapes gets the size."""
    position = POSITION * bool(header.inputs and not is_rotated)  # Else it is the input itself.
    if header.protocol == "fields":
        return np.array(position + NORMAL * (not is_rotated) + SIZE, int)
    is_placed = header.posed and BoundaryValueProblem.of(header.posed).depends_on_position
    return np.array(position * bool(is_placed), int)


def _placement_moments(train: Samples) -> tuple[Floats, Floats]:
    """The centre and the scale of each column."""
    shapes = np.unique(train.shape_index)
    each = (placement(train.domains[k]) for k in shapes[:: 1 + len(shapes) // READ_SHAPES])
    means, variances = np.swapaxes([(x.mean(axis=0), x.var(axis=0)) for x in each], 0, 1)
    mean, variance = means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)
    size = np.maximum(variance[SIZE], (LEAST_SPREAD * mean[SIZE]) ** 2)
    mean[NORMAL] = 0
    return mean, np.sqrt(np.r_[[variance[POSITION].mean() or 1] * 3, [1 / 3] * 3, size])


def _vector_channels(names: Sequence[str], vectors: Container[str]) -> Indices:
    starts = [c.start for c in channels_of(names, vectors) if c.stop > c.start + 1]
    return np.array(starts, int)[:, None] + np.arange(3)


def _standardised(
    origin: Floats, mean: Floats, square: Floats, vectors: Indices
) -> tuple[Floats, Floats]:
    """Each channel's centre and scale, from its moments. What does not vary gets a scale of one."""
    mean[vectors], square[vectors] = 0, square[vectors].mean(axis=1, keepdims=True)
    centre, deviation = mean + origin, np.sqrt(np.maximum(square - mean**2, 0))
    return centre, np.where(deviation > ROUND_OFF * np.abs(centre), deviation, 1.0)
