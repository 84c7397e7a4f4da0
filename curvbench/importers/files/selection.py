"""Takes some indices of each axis from an array that may be too large to hold."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from curvbench.core.arrays import Floats, Indices

BOX_VALUES = 2**21

Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[slice, ...]
Picks: TypeAlias = Sequence[Indices]  # ascending, for each axis


def require_key(key: str, keys: Iterable[str]) -> None:
    if key not in keys:
        raise ValueError(f"it has no {key!r}, only {sorted(keys)}")


def require_array(dtype: np.dtype, shape: Shape, expected: Shape) -> None:
    if dtype.kind not in "fiub":
        raise ValueError(f"its values are {dtype}, not real numbers")
    if shape != expected:
        raise ValueError(f"the shape is {shape}")


def pick(array: np.ndarray, picks: Picks) -> Floats:
    return array[np.ix_(*picks)].astype(np.float32, copy=False)


def pick_whole(array: np.ndarray, shape: Shape, picks: Picks) -> Floats:
    require_array(array.dtype, array.shape, shape)
    return pick(array, picks)


def pick_piecewise(
    load: Callable[[Box], np.ndarray], shape: Shape, picks: Picks, chunk: Shape | None = None
) -> Floats:
    """Loads each chunk once."""
    picked = np.empty([len(indices) for indices in picks], np.float32)
    for box in _boxes(shape, chunk or (1,) * len(shape)):
        place, within = [], []
        for indices, side in zip(picks, box, strict=True):
            place.append(slice(*np.searchsorted(indices, [side.start, side.stop])))
            within.append(indices[place[-1]] - side.start)
        picked[tuple(place)] = pick(load(box), within)
    return picked


def _boxes(shape: Shape, chunk: Shape) -> Iterator[Box]:
    """Whole chunks, joined along the last axes for as long as they fit in BOX_VALUES."""
    steps = list(chunk)
    for axis in reversed(range(len(shape))):
        steps[axis] = min(steps[axis] * max(BOX_VALUES // math.prod(steps), 1), shape[axis])
    sides = [
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, steps, strict=True)
    ]
    return itertools.product(*sides)
