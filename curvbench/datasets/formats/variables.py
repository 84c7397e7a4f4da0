"""Zarr arrays with named axes and checksums. Damage is refused, never read as a value."""

import itertools
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from curvbench.core.errors import CurvbenchError

AXIS_ORDER = ("shape", "trajectory", "time", "point", "cell", "vertex", "face", "xyz", "corner")
COPYING = "To copy one with xarray, give `to_zarr` zarr_format=3 and write_empty_chunks=True."


class DamagedDataset(CurvbenchError):
    def __init__(self, path: Path, fault: str, advice: str = "") -> None:
        message = f"The dataset {path} is damaged: {fault}. Generate or copy it again. {advice}"
        super().__init__(message.strip())
        self.fault = fault


ZARR_FAULTS = AttributeError, AssertionError  # on metadata of another kind


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, *ZARR_FAULTS) as error:
        cause = "fails its checksum" if "checksum" in str(error) else f"is unreadable ({error!r})"
        raise DamagedDataset(path, f"{what} {cause}") from error


class Variables:
    """Those of one dataset."""

    def __init__(self, path: Path, arrays: Mapping[str, Any]) -> None:
        self.path, self.arrays = path, arrays
        self.sizes: dict[str, int] = {}
        self.masked: Container[str] = ()  # those that may hold NaN
        for name, array in arrays.items():
            for axis, size in zip(array.metadata.dimension_names, array.shape, strict=True):
                self.require(
                    self.sizes.setdefault(axis, size) == size,
                    f"its variables disagree on the size of {axis}",
                )
            # Zarr would read a missing chunk as its fill value, and say nothing.
            for chunk in itertools.product(*map(range, array.cdata_shape)):
                key = array.metadata.encode_chunk_key(chunk)
                if not (path / name / key).is_file():
                    raise DamagedDataset(path, f"the chunk {name}/{key} is missing", COPYING)

    def require(self, holds: Any, fault: str) -> None:
        if not holds:
            raise DamagedDataset(self.path, fault)

    def axes(self, name: str) -> tuple[str, ...]:
        """In the order in which they are read, whichever order they are stored in."""
        stored = self.arrays[name].metadata.dimension_names
        return tuple(sorted(stored, key=[*AXIS_ORDER, *stored].index))

    def chunk(self, name: str) -> dict[str, int]:
        array = self.arrays[name]
        return dict(zip(array.metadata.dimension_names, array.chunks, strict=True))

    def read(self, name: str, **selection: Any) -> np.ndarray:
        """All of it, or what is selected along those of the named axes that it has."""
        with reading(self.path, f"the variable {name}"):
            where = {axis: selection.get(axis, slice(None)) for axis in self.chunk(name)}
            values = np.asarray(self.arrays[name].oindex[tuple(where.values())])
        kept = [axis for axis, x in where.items() if not isinstance(x, int | np.integer)]
        values = values.transpose([kept.index(axis) for axis in self.axes(name) if axis in kept])
        is_sound = ~np.isinf(values) if name in self.masked else np.isfinite(values)
        self.require(is_sound.all(), f"the variable {name} holds values that are not finite")
        return np.asarray(values, order="C")

    def read_through(self) -> None:
        """Raise if any chunk is damaged, even one that the work at hand would not read."""
        for name in self.arrays:
            chunk = self.chunk(name)
            sides = [
                [slice(start, start + size) for start in range(0, self.sizes[axis], size)]
                for axis, size in chunk.items()
            ]
            for box in itertools.product(*sides):
                self.read(name, **dict(zip(chunk, box, strict=True)))


class Growing:
    """A new variable, which grows along one axis and is written a whole chunk at a time."""

    def __init__(
        self, path: Path, axes: tuple[str, ...], along: str, chunk: Mapping[str, int]
    ) -> None:
        self.path, self.axes, self.axis, self.chunk = path, axes, axes.index(along), chunk
        self.step, self.written, self.waiting = chunk[along], 0, 0
        self.pieces: list[np.ndarray] = []
        self.array: Any = None

    def append(self, values: np.ndarray) -> None:
        self.pieces.append(values)
        self.waiting += values.shape[self.axis]
        if self.waiting >= self.step:
            self._write(self.waiting - self.waiting % self.step)

    def close(self) -> None:
        self._write(self.waiting)
        self._resize(self.written)

    def _write(self, count: int) -> None:
        values, rest = np.split(np.concatenate(self.pieces, self.axis), [count], self.axis)
        if self.array is None:
            self.array = create(self.path, self.axes, values, self.chunk)
        end = self.written + count
        if end > self.array.shape[self.axis]:
            self._resize(2 * end)  # Resizing visits every chunk, so it must be rare.
        self.array[(slice(None),) * self.axis + (slice(self.written, end),)] = values
        self.pieces, self.written, self.waiting = [rest.copy()], end, self.waiting - count

    def _resize(self, size: int) -> None:
        shape = self.array.shape
        self.array.resize((*shape[: self.axis], size, *shape[self.axis + 1 :]))


def store(path: Path, axes: tuple[str, ...], values: np.ndarray, **attributes: str) -> None:
    """A variable of one chunk."""
    create(path, axes, values, {}, **attributes)[...] = values


def create(
    path: Path, axes: tuple[str, ...], like: np.ndarray, chunk: Mapping[str, int], **attributes: str
) -> zarr.Array:
    sizes = dict(zip(axes, like.shape, strict=True))
    return zarr.create_array(
        path,
        shape=like.shape,
        chunks=tuple(max(min(chunk.get(axis, size), size), 1) for axis, size in sizes.items()),
        dtype=like.dtype,
        dimension_names=axes,
        attributes=dict(attributes),
        fill_value=np.nan if like.dtype.kind == "f" else 0,
        compressors=[BloscCodec(cname="lz4", shuffle="shuffle"), Crc32cCodec()],
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
    )
