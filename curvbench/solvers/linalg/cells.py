"""A matrix that is a sum of dense blocks, one for each cell, applied to eight samples at once.

A cell's values and sums stay in registers, so an entry costs one instruction and needs no index.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from curvbench.core.arrays import Floats, Indices
from curvbench.solvers.linalg.simd import Lanes, address, as_lanes
from curvbench.solvers.spaces.triangles import ORBITS, triangle

SIZES = [len(triangle(degree).nodes) for degree in ORBITS if degree > 1]


class CellMatrix(NamedTuple):
    nodes: Indices  # (cell, node)
    entries: Floats  # flat, by cell, column and row
    # For c from 0 to all the cells: the first c cells hold no node from reach[c] on, and they are
    # the only ones to hold any node below reach[behind[c]].
    reach: Indices
    behind: Indices

    @classmethod
    def of(cls, cells: Indices, blocks: Floats, dtype: DTypeLike) -> Self:
        """`blocks` is (cell, row, column), for the cells of a `Space` of degree 2 or more."""
        assert cells.shape[1] in SIZES
        reach = np.r_[0, np.maximum.accumulate(cells.max(axis=1)) + 1]
        lowest_to_come = np.r_[np.minimum.accumulate(cells.min(axis=1)[::-1])[::-1], reach[-1]]
        behind = reach.searchsorted(lowest_to_come, "right") - 1
        return cls(cells.astype("i4"), blocks.mT.astype(dtype, order="C").ravel(), reach, behind)


@njit(_nrt=False)  # Not inlined: it is long, and takes a while to compile.
def add_product(
    matrix: CellMatrix, start: int, end: int, scale: float, x: Floats, y: Floats
) -> None:
    """y += scale · Ax, for the part of A that these cells hold. x and y are (node, lane)."""
    _add_blocks(matrix.nodes, matrix.entries, start, end, scale, x, y)


@intrinsic
def _unrolled(
    typing: Any, nodes: Any, entries: Any, start: Any, end: Any, scale: Any, x: Any, y: Any
) -> Any:
    """With code for each of `SIZES`, since registers cannot be indexed."""
    lanes = Lanes(x.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells, blocks, low, high, factor, given, sums = values
        table = context.make_array(nodes)(context, builder, cells)
        numbers = context.make_array(entries)(context, builder, blocks).data
        factor, align = as_lanes(context, builder, factor, scale, lanes), x.dtype.bitwidth // 8

        def share(data: Any, cell: Any, count: int) -> list[Any]:
            """The addresses of a cell's part of an array."""
            first = builder.gep(data, [builder.mul(cell, cell.type(count))])
            return [builder.gep(first, [cell.type(i)]) for i in range(count)]

        def row(array: Any, node: Any) -> Any:
            return address(context, builder, types.void(x, nodes.dtype), (array, node))

        def plus_product(total: Any, a: Any, b: Any) -> Any:
            product = builder.fmul(a, b, flags=["contract"])
            return product if total is None else builder.fadd(total, product, flags=["contract"])

        width = builder.extract_value(table.shape, 1)
        for size in SIZES:
            with (
                builder.if_then(builder.icmp_signed("==", width, width.type(size))),
                cgutils.for_range_slice(builder, low, high, low.type(1)) as (cell, _),
            ):
                own = [builder.load(place) for place in share(table.data, cell, size)]
                places, totals = iter(share(numbers, cell, size**2)), [None] * size
                for node in own:
                    value = builder.load(row(given, node), align=align)
                    for i in range(size):
                        entry = builder.load(next(places))
                        entry = as_lanes(context, builder, entry, entries.dtype, lanes)
                        totals[i] = plus_product(totals[i], entry, value)
                for node, total in zip(own, totals, strict=True):
                    before = builder.load(place := row(sums, node), align=align)
                    builder.store(plus_product(before, factor, total), place, align=align)
        return context.get_dummy_value()

    return types.void(nodes, entries, types.intp, types.intp, scale, x, y), generate


_add_blocks: Callable[..., None] = _unrolled
