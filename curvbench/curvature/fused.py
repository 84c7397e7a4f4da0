"""`curvformer2`'s pointwise update as one compiled loop, for inference on a CPU.

Torch passes over all the points once for each operation. This takes a block of points through all
of them while it is in the processor's cache. Arrays are (channel, point), in float32.
"""

import numpy as np
from numba import njit

from curvbench.core.arrays import Floats
from curvbench.solvers.lanes import WIDTH, inlined, load, store, zero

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
        _product(expand, seen, hidden)
        values, gates = hidden[:width].ravel(), hidden[width:].ravel()
        for i in range(len(values)):
            value, gate = values[i], gates[i]
            size = value * value + gate * gate + f32(SATURATION)
            values[i] = (value + value * gate) * f32(SATURATION / 2) / size
        _product(contract, hidden[:width], new)
        for k in range(width):
            for i in range(BLOCK):
                new[k, i] += seen[k, i]
        _product(following, new, mixed)
        _put(new, h, start)
        _put(mixed, fields, start)
    return fields


@njit(inline="always")
def _product(matrix: Floats, block: Floats, result: Floats) -> None:
    _lanes_product(matrix.ravel(), block.reshape(-1, WIDTH), result.reshape(-1, WIDTH))


@inlined
def _lanes_product(matrix: Floats, x: Floats, result: Floats) -> None:
    """Four rows by sixteen points at a time. Without AVX-512, BLAS is slow on so small a matrix."""
    groups = BLOCK // WIDTH
    rows, columns = len(result) // groups, len(x) // groups
    for a in range(0, rows, 4):
        b, c, d = min(a + 1, rows - 1), min(a + 2, rows - 1), min(a + 3, rows - 1)
        for group in range(0, groups, 2):
            ap = bp = cp = dp = aq = bq = cq = dq = zero(x)
            for k in range(columns):
                p, q = load(x, k * groups + group), load(x, k * groups + group + 1)
                wa, wb = load(matrix, a * columns + k), load(matrix, b * columns + k)
                wc, wd = load(matrix, c * columns + k), load(matrix, d * columns + k)
                ap, bp, cp, dp = ap + wa * p, bp + wb * p, cp + wc * p, dp + wd * p
                aq, bq, cq, dq = aq + wa * q, bq + wb * q, cq + wc * q, dq + wd * q
            for row, p, q in ((a, ap, aq), (b, bp, bq), (c, cp, cq), (d, dp, dq)):
                store(result, row * groups + group, p)
                store(result, row * groups + group + 1, q)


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
