"""`curvformer2`'s pointwise update as one compiled loop, for inference on a CPU.

Torch passes over all the points once for each operation. This takes a block of points through all
of them while it is in the processor's cache. Arrays are (channel, point), in float32.
"""

import numpy as np
from numba import njit

from curvbench.core.arrays import Floats

BLOCK = 128
SATURATION = 8  # the a² + b² at which the product of a and b is halved
ROUNDING = 0.01  # of a squared length, since a length has no derivative at zero
f32 = np.float32


@njit(cache=True, error_model="numpy", fastmath={"contract"})
def update(
    h: Floats,
    wider: Floats,
    v: Floats,
    derivatives: Floats,
    expand: Floats,
    contract: Floats,
    following: Floats,
) -> Floats:
    """As `Layer.update`, but in place. It returns `following @ h`, for the next layer.

    `v` has two rows for each field, and `derivatives` three.
    """
    width, tangents, potentials = len(h), len(v) // 2, len(derivatives) // 3
    count, pairs = tangents + potentials, (tangents + potentials) // 2
    first_laplacian = width + len(wider)
    first_length = first_laplacian + potentials
    first_cross = first_length + count
    fields, seen = np.empty((len(following), h.shape[1]), f32), np.ones((len(expand.T), BLOCK), f32)
    x, y = np.zeros((count, BLOCK), f32), np.zeros((count, BLOCK), f32)
    hidden, new = np.empty((2 * width, BLOCK), f32), np.empty((width, BLOCK), f32)
    mixed = np.empty((len(fields), BLOCK), f32)
    for start in range(0, h.shape[1], BLOCK):
        _fetch(h, 0, 1, start, seen, 0)
        _fetch(wider, 0, 1, start, seen, width)
        _fetch(derivatives, 2, 3, start, seen, first_laplacian)
        for axis, components in enumerate((x, y)):
            _fetch(v, axis, 2, start, components, 0)
            _fetch(derivatives, axis, 3, start, components, tangents)
        for k in range(count):
            for i in range(BLOCK):
                seen[first_length + k, i] = np.sqrt(x[k, i] ** 2 + y[k, i] ** 2 + f32(ROUNDING))
        for k in range(pairs):
            a, b, c, d = x[k], y[k], x[pairs + k], y[pairs + k]
            crosses = seen[first_cross + k]
            for i in range(BLOCK):
                crosses[i] = a[i] * d[i] - b[i] * c[i]
        np.dot(expand, seen, hidden)
        values, gates = hidden[:width].ravel(), hidden[width:].ravel()
        for i in range(len(values)):
            value, gate = values[i], gates[i]
            size = value * value + gate * gate + f32(SATURATION)
            values[i] = (value + value * gate) * f32(SATURATION / 2) / size
        np.dot(contract, hidden[:width], new)
        new += seen[:width]
        np.dot(following, new, mixed)
        _put(new, h, start)
        _put(mixed, fields, start)
    return fields


@njit(inline="always")
def _fetch(source: Floats, first: int, stride: int, start: int, target: Floats, row: int) -> None:
    """One block of `source[first::stride]`, into the target's rows from `row` on."""
    for k in range(len(source) // stride):
        values, place = source[first + stride * k, start : start + BLOCK], target[row + k]
        for i in range(len(values)):
            place[i] = values[i]


@njit(inline="always")
def _put(block: Floats, target: Floats, start: int) -> None:
    for k in range(len(block)):
        values, place = block[k], target[k, start : start + BLOCK]
        for i in range(len(place)):
            place[i] = values[i]
