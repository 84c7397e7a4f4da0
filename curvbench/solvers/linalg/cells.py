"""A matrix that is a sum of dense blocks, one for each cell, applied to eight samples at once.

A cell's values and sums stay in registers, so an entry costs one instruction and needs no index.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from curvbench.core.arrays import Floats, Indices
from curvbench.solvers.linalg.simd import Lanes, address, as_lanes, compiled, store
from curvbench.solvers.spaces.triangles import ORBITS, triangle

SIZES = [len(triangle(degree).nodes) for degree in ORBITS if degree > 1]


@compiled
def multiply_cells(cells: Indices, entries: Floats, x: Floats, out: Floats) -> None:
    """out = Ax, both (node, lane). `entries` is flat, by cell, column and row."""
    for i in range(len(out)):
        store(out, i, 0.0)
    _add_blocks(cells, entries, x, out)


@intrinsic
def _unrolled(typing: Any, nodes: Any, entries: Any, x: Any, y: Any) -> Any:
    """With code for each of `SIZES`, since registers cannot be indexed."""
    lanes = Lanes(x.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells, blocks, given, sums = values
        table = context.make_array(nodes)(context, builder, cells)
        numbers = context.make_array(entries)(context, builder, blocks).data
        align = x.dtype.bitwidth // 8

        def share(data: Any, cell: Any, count: int) -> list[Any]:
            """The addresses of a cell's part of an array."""
            first = builder.gep(data, [builder.mul(cell, cell.type(count))])
            return [builder.gep(first, [cell.type(i)]) for i in range(count)]

        def row(array: Any, node: Any) -> Any:
            return address(context, builder, types.void(x, nodes.dtype), (array, node))

        def plus_product(total: Any, a: Any, b: Any) -> Any:
            product = builder.fmul(a, b, flags=["contract"])
            return product if total is None else builder.fadd(total, product, flags=["contract"])

        count, width = cgutils.unpack_tuple(builder, table.shape)
        for size in SIZES:
            with (
                builder.if_then(builder.icmp_signed("==", width, width.type(size))),
                cgutils.for_range(builder, count) as loop,
            ):
                own = [builder.load(place) for place in share(table.data, loop.index, size)]
                places, totals = iter(share(numbers, loop.index, size**2)), [None] * size
                for node in own:
                    value = builder.load(row(given, node), align=align)
                    for i in range(size):
                        entry = builder.load(next(places))
                        entry = as_lanes(context, builder, entry, entries.dtype, lanes)
                        totals[i] = plus_product(totals[i], entry, value)
                for node, total in zip(own, totals, strict=True):
                    before = builder.load(place := row(sums, node), align=align)
                    builder.store(builder.fadd(before, total), place, align=align)
        return context.get_dummy_value()

    return types.void(nodes, entries, x, y), generate


_add_blocks: Callable[..., None] = _unrolled
