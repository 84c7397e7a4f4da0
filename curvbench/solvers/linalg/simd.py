"""Eight samples side by side, as one number in compiled loops.

A sparse loop waits on its indices, so it does eight samples in about the time of one. numba does
not vectorise across samples by itself, so `Lanes` is LLVM's vector type, with arithmetic. No lane
affects another: a sample's result does not depend on its batch.
"""

import math
import operator
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, njit, types
from numba.core.typing import signature as signature_of
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike
from scipy import sparse

from curvbench.core.arrays import Floats, Indices
from curvbench.core.cache import is_writable, writable_cache
from curvbench.core.fingerprints import fingerprint

WIDTH = 8
CACHE_LINE = 64  # bytes

# For inner loops, which allocate nothing. Counting references there would triple their time.
inlined: Callable[..., Any] = njit(forceinline=True, _nrt=False)


def compiled(function: Any) -> Callable[..., Any]:
    """Kept on disk: beside its source, or in the cache folder if the install is read-only."""
    source = Path(function.__code__.co_filename)
    chosen = config.CACHE_DIR  # numba reads it only now, and others' functions must not see ours.
    if not is_writable(folder := Path(chosen or source.with_name("__pycache__"))):
        folder = writable_cache() / "numba"
    config.CACHE_DIR = str(folder / _edition(source))
    try:  # Without the GIL, so that other threads show progress and feed the workers meanwhile.
        return njit(cache=True, error_model="numpy", nogil=True)(function)
    finally:
        config.CACHE_DIR = chosen


@cache
def _edition(source: Path) -> str:
    """numba misses a change in what a loop calls, and fails on what an earlier version kept."""
    files = [source, *sorted(Path(__file__).parent.glob("*.py"))]
    return fingerprint([file.read_text("utf-8") for file in files])


def to_lanes(values: Floats, dtype: DTypeLike) -> Floats:
    """From (sample, …) to (block, …, lane). The last sample fills any lanes that are left."""
    if spare := -len(values) % WIDTH:
        values = np.concatenate([values, values[-1:].repeat(spare, axis=0)])
    blocks = values.reshape(-1, WIDTH, *values.shape[1:])
    return np.ascontiguousarray(np.moveaxis(blocks, 1, -1), dtype)


def from_lanes(blocks: Floats, samples: int) -> Floats:
    """The inverse of `to_lanes`, in float64."""
    values = np.ascontiguousarray(np.moveaxis(blocks, -1, 1), float)
    return values.reshape(-1, *values.shape[2:])[:samples]


def in_lanes(values: Floats) -> Floats:
    """From (…, sample), for at most eight. The last one fills any lanes that are left."""
    count = values.shape[-1]
    return values if count == WIDTH else values[..., np.arange(WIDTH).clip(max=count - 1)]


def negligible(dtype: DTypeLike) -> float:
    """Added to what decays, it keeps products from subnormal numbers, which are slow."""
    return 1e-15 if np.dtype(dtype).itemsize == 4 else 1e-120


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Floats:
    """Zeros (…, lane), with no row across two lines of the cache, where it would take two loads."""
    size = math.prod(shape) * WIDTH * np.dtype(dtype).itemsize
    room = np.zeros(size + CACHE_LINE, "u1")
    return room[-room.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(*shape, WIDTH)


class Lanes(types.Type):
    def __init__(self, dtype: types.Float, width: int = WIDTH) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.width))


def _row_type(array: types.Array) -> types.Type:
    assert array.layout == "C"
    return array.dtype if array.ndim == 1 else Lanes(array.dtype)


def address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """For an intrinsic: of the row of an array, which are its first two arguments."""
    array, row = signature.args[:2]
    data = context.make_array(array)(context, builder, arguments[0]).data
    rows = builder.bitcast(data, context.get_value_type(_row_type(array)).as_pointer())
    return builder.gep(rows, [context.cast(builder, arguments[1], row, types.intp)], inbounds=True)


def as_lanes(context: Any, builder: Any, value: Any, given: types.Type, lanes: Lanes) -> Any:
    """For an intrinsic: a number in every lane."""
    if given == lanes:
        return value
    first = ir.Constant(ir.VectorType(ir.IntType(32), lanes.width), None)
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    number = context.cast(builder, value, given, lanes.dtype)
    return builder.shuffle_vector(
        builder.insert_element(empty, number, ir.IntType(32)(0)), empty, first
    )


@intrinsic
def _load(typing: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = address(context, builder, signature, arguments)
        return builder.load(place, align=array.dtype.bitwidth // 8)

    return _row_type(array)(array, row), generate


@intrinsic
def _store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convert = context.cast if array.ndim == 1 else partial(as_lanes, context)
        stored = convert(builder, arguments[2], value, _row_type(array))
        place = address(context, builder, signature, arguments)
        builder.store(stored, place, align=array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.void(array, row, value), generate


@intrinsic
def _zero(typing: Any, array: Any) -> Any:
    lanes = Lanes(array.dtype)
    return lanes(array), lambda context, *_: ir.Constant(context.get_value_type(lanes), None)


# Row i of an array (…, lane), or entry i of an array (row,), with no check of bounds.
load: Callable[[np.ndarray, int], Any] = _load
store: Callable[[Floats, int, Any], None] = _store
zero: Callable[[Floats], Any] = _zero  # in that array's precision


def _define(instruction: str, *operations: Callable[[Any, Any], Any]) -> None:
    """Between lanes, or lanes and a number, which takes their precision."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            operands = [as_lanes(context, builder, *pair, lanes) for pair in pairs]
            return getattr(builder, instruction)(*operands, flags=["contract"])

        return lanes(left, right), generate

    def choose(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if Lanes in (type(left), type(right)) else None

    for operation in operations:
        overload(operation)(choose)


def lanewise(function: Callable[..., Any]) -> Callable[[tuple], Any]:
    """A function of numbers, for compiled loops. It takes a tuple, which may hold lanes."""

    @intrinsic
    def apply(typing: Any, given: Any) -> Any:
        kind = next((x for x in given if isinstance(x, Lanes)), types.float64)
        number = getattr(kind, "dtype", kind)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def call(values: Any) -> Any:
                scalar = signature_of(number, *[number] * len(given))
                return context.compile_internal(builder, function, scalar, list(values))

            pairs = [(builder.extract_value(arguments[0], i), x) for i, x in enumerate(given)]
            if kind == number:
                return call(context.cast(builder, *pair, number) for pair in pairs)
            operands = [as_lanes(context, builder, *pair, kind) for pair in pairs]
            result = operands[0]
            for lane in map(ir.IntType(32), range(kind.width)):
                value = call(builder.extract_element(x, lane) for x in operands)
                result = builder.insert_element(result, value, lane)
            return result

        return kind(given), generate

    return apply


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv, operator.itruediv)


Rows = tuple[Indices, Indices, Floats]  # a sparse matrix: each row's start, columns and values


def rows_of(matrix: sparse.sparray, dtype: DTypeLike) -> Rows:
    """Each row is filled up with zeros to a multiple of four entries, which is faster."""
    rows = sparse.csr_array(matrix)
    sizes = np.diff(rows.indptr)
    starts = np.r_[0, np.cumsum(-(-sizes // 4) * 4)]
    places = np.arange(rows.nnz) + (starts - rows.indptr)[:-1].repeat(sizes)
    columns, values = np.zeros(starts[-1], "i4"), np.zeros(starts[-1], dtype)
    columns[places], values[places] = rows.indices, rows.data
    return starts.astype("i4"), columns, values


@inlined
def row_times(matrix: Rows, row: int, x: Floats) -> Any:
    starts, columns, values = matrix
    a = b = c = d = zero(x)
    start, end = load(starts, row), load(starts, row + 1)
    tail = end - ((end - start) & 3)
    for i in range(start, tail, 4):
        a += load(values, i) * load(x, load(columns, i))
        b += load(values, i + 1) * load(x, load(columns, i + 1))
        c += load(values, i + 2) * load(x, load(columns, i + 2))
        d += load(values, i + 3) * load(x, load(columns, i + 3))
    for i in range(tail, end):
        a += load(values, i) * load(x, load(columns, i))
    return (a + b) + (c + d)


@compiled
def times(matrix: Rows, x: Floats) -> Floats:
    """The product with x (column, lane)."""
    product = np.empty((len(matrix[0]) - 1, WIDTH), x.dtype)
    multiply(*matrix, x, product)
    return product


@compiled
def multiply(starts: Indices, columns: Indices, values: Floats, x: Floats, out: Floats) -> None:
    for row in range(len(out)):
        store(out, row, row_times((starts, columns, values), row, x))


@compiled
def add_at(out: Floats, places: Indices, values: Floats) -> None:
    """np.add.at, for arrays (…, lane)."""
    for i in range(len(places)):
        store(out, load(places, i), load(out, load(places, i)) + load(values, i))
