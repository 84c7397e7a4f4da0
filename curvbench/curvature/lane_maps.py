"""Constant linear maps on fields (channel, vertex, batch), as compiled loops over eight samples.

Torch has no sparse factorisation, so they run on the CPU whatever the device.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike
from scipy import sparse
from torch import Tensor

from curvbench.core.arrays import Floats
from curvbench.layers.portable import require_not_portable
from curvbench.solvers.linalg.factors import Factor, factorize, solve
from curvbench.solvers.linalg.simd import (
    WIDTH,
    Rows,
    compiled,
    load,
    row_times,
    rows_of,
    store,
    zero,
)

Kernel = Callable[[Floats], Floats]  # on (channel, vertex, lane)


class LaneMap(NamedTuple):
    columns: int
    apply: Kernel
    adjoint: Kernel

    def __call__(self, x: Tensor) -> Tensor:
        assert x.shape[1] == self.columns  # The loops check no bounds.
        require_not_portable("solves sparse linear systems")
        return _Apply.apply(x, self.apply, self.adjoint)


def matrix_map(matrix: sparse.sparray, dtype: DTypeLike) -> LaneMap:
    kernels = (partial(_times, rows_of(each, dtype)) for each in (matrix, matrix.T))
    return LaneMap(matrix.shape[1], *kernels)


def stencil_map(matrices: Sequence[sparse.sparray], dtype: DTypeLike) -> LaneMap:
    """Three square matrices, stacked. They read the same neighbours, so each is fetched once."""
    pattern = sparse.csr_array(abs(matrices[0]) + abs(matrices[1]) + abs(matrices[2]))
    entries = pattern.tocoo().coords
    weights = np.stack([sparse.csr_array(x)[entries] for x in matrices], axis=1)
    rows = pattern.indptr.astype("i4"), pattern.indices.astype("i4"), weights.astype(dtype).ravel()
    adjoint = rows_of(sparse.vstack(matrices).T, dtype)
    return LaneMap(pattern.shape[1], partial(_three_times, rows), partial(_times, adjoint))


def resolvent_map(
    areas: Floats,
    stiffness: sparse.sparray,
    times: Floats,
    gains: Floats,
    keeps_mean: bool,
    dtype: DTypeLike,
) -> LaneMap:
    """Channel c goes to g(M + tL)⁻¹Mx, with its own t and g. A mean that is kept has no gain."""
    factors = [factorize(sparse.diags_array(areas) + t * stiffness, dtype) for t in times]
    mass, ones = areas.astype(dtype), np.ones(len(areas), dtype)
    per_area = keeps_mean / areas.sum()

    def resolve(before: Floats, after: Floats, x: Floats) -> Floats:
        results = np.empty_like(x)
        for factor, gain, field, result in zip(factors, gains, x, results, strict=True):
            _resolve(factor, gain, mass, per_area, before, after, field, result)
        return results

    return LaneMap(len(areas), partial(resolve, mass, ones), partial(resolve, ones, mass))


def _in_lanes(kernel: Kernel, x: Floats) -> Floats:
    if (batch := x.shape[2]) == WIDTH:
        return kernel(np.ascontiguousarray(x))
    padded = np.pad(x, [(0, 0), (0, 0), (0, -batch % WIDTH)])
    blocks = np.split(padded, padded.shape[2] // WIDTH, axis=2)
    return np.concatenate([_in_lanes(kernel, x) for x in blocks], axis=2)[..., :batch].copy()


class _Apply(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Kernel, adjoint: Kernel) -> Tensor:
        ctx.kernels = adjoint, kernel
        return torch.from_numpy(_in_lanes(kernel, x.numpy(force=True))).to(x.device)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Apply.apply(grad, *ctx.kernels), None, None


@compiled
def _times(matrix: Rows, x: Floats) -> Floats:
    """`lanes.times` on each channel. Stacking its results would take a quarter longer."""
    products = np.empty((len(x), len(matrix[0]) - 1, WIDTH), x.dtype)
    for channel in range(len(x)):
        field, product = x[channel], products[channel]
        for row in range(len(product)):
            store(product, row, row_times(matrix, row, field))
    return products


@compiled
def _three_times(matrices: Rows, x: Floats) -> Floats:
    """Two channels at a time, which share the fetching of the weights."""
    starts, columns, weights = matrices
    count = x.shape[1]
    products = np.empty((len(x), 3 * count, WIDTH), x.dtype)
    for first in range(0, len(x), 2):
        second = min(first + 1, len(x) - 1)
        u, v, of_u, of_v = x[first], x[second], products[first], products[second]
        for row in range(count):
            au = bu = cu = av = bv = cv = zero(x)
            for entry in range(load(starts, row), load(starts, row + 1)):
                column, k = load(columns, entry), 3 * entry
                a, b, c = load(weights, k), load(weights, k + 1), load(weights, k + 2)
                p, q = load(u, column), load(v, column)
                au, bu, cu = au + a * p, bu + b * p, cu + c * p
                av, bv, cv = av + a * q, bv + b * q, cv + c * q
            for k, (p, q) in enumerate(((au, av), (bu, bv), (cu, cv))):
                store(of_u, k * count + row, p)
                store(of_v, k * count + row, q)
    return products


@compiled
def _resolve(
    factor: Factor,
    gain: float,
    mass: Floats,
    per_area: float,
    before: Floats,
    after: Floats,
    x: Floats,
    result: Floats,
) -> None:
    """A symmetric map between two diagonal ones, so its adjoint only swaps those."""
    mean = zero(x)
    for i in range(len(x)):
        mean += per_area * load(before, i) * load(x, i)
    for i in range(len(x)):
        store(result, i, load(before, i) * load(x, i) - load(mass, i) * mean)
    solution = solve(factor, result)
    for i in range(len(x)):
        store(result, i, load(after, i) * (gain * load(solution, i) + mean))
