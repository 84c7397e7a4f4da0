"""Writes datasets: checksummed, one writer a chunk, and named only once complete."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from curvbench.core.arrays import Floats, Indices
from curvbench.core.atomic import staging
from curvbench.core.errors import CurvbenchError
from curvbench.core.limits import require_disk
from curvbench.datasets.schema import FORMAT_KEY, VARIABLES, Domain, Header, layout_of

CHUNK_BYTES = 2**21


@dataclass(frozen=True)
class FieldWriter:
    """Fills a dataset's fields. Any process may write any of `chunks`, each whole."""

    folder: Path
    chunks: Sequence[range]

    def write(self, chunk: range, fields: Mapping[str, Floats]) -> None:
        if not self.folder.is_dir():
            raise CurvbenchError(f"A worker cannot see {self.folder}. Put --out on shared storage.")
        for name, values in fields.items():
            array = zarr.open_array(self.folder / name, mode="r+")
            with np.errstate(over="ignore"):
                stored = values.astype(array.dtype, copy=False)
            if not np.isfinite(stored).all():
                raise CurvbenchError(f"The field {name} is not finite in {array.dtype}.")
            with zarr.config.set({"array.write_empty_chunks": True}):
                array[chunk.start : chunk.stop] = stored


@contextmanager
def create_dataset(
    out: Path,
    header: Header,
    domains: Sequence[Domain],
    *,
    fields: Mapping[str, tuple[str, ...]],
    times: Floats,
    split: Indices,
    dtype: str,
    extras: Mapping[str, tuple[tuple[str, ...], np.ndarray]] | None = None,
    most_per_chunk: int = 64,
    overwrite: bool = False,
) -> Iterator[FieldWriter]:
    """Yields a writer for `fields`, which maps their names to their dimensions.

    `domains` has one for each trajectory, or just one for all.
    """
    require_vacant(out, overwrite)
    sizes = {"trajectory": len(split), "time": len(times), "vertex": domains[0].mesh.vertex_count}
    header = replace(header, layout=layout_of(split, sizes["time"], sizes["vertex"]))
    shapes = {name: tuple(sizes[axis] for axis in axes) for name, axes in fields.items()}
    row_bytes = [np.dtype(dtype).itemsize * int(np.prod(shape[1:])) for shape in shapes.values()]
    require_disk(out, len(split) * sum(row_bytes))
    rows = int(np.clip(CHUNK_BYTES // max(row_bytes), 1, min(most_per_chunk, len(split))))
    out = out.resolve()
    with staging(out) as scratch:
        folder = scratch / "new"
        small = {"time": (("time",), times), "split": (("trajectory",), split.astype(np.int8))}
        for name, (axes, values) in {**small, **_geometry(domains), **(extras or {})}.items():
            chunks = tuple(max(size, 1) for size in values.shape)
            _create_array(folder / name, axes, values.shape, chunks, values.dtype)[...] = values
        for name, shape in shapes.items():
            _create_array(folder / name, fields[name], shape, (rows, *shape[1:]), np.dtype(dtype))
        everything = range(len(split))
        yield FieldWriter(folder, [everything[i : i + rows] for i in everything[::rows]])
        for leftover in folder.glob("*/*.partial"):  # of a worker that was killed as it wrote
            leftover.unlink()
        # Last of all: without its group's metadata, nothing opens a killed run's remains.
        zarr.create_group(folder, attributes=header.to_attributes())
        require_vacant(out, overwrite)
        _swap(folder, out, scratch / "old", overwrite)


def require_vacant(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return
    if not _is_only_a_dataset(out):
        raise CurvbenchError(
            f"{out} exists and is not a curvbench dataset, or holds other files too, so even "
            "--overwrite will not replace it. Choose another --out."
        )
    if not overwrite:
        raise CurvbenchError(
            f"{out} exists. Add --overwrite to replace it, or choose another --out."
        )


def _is_only_a_dataset(path: Path) -> bool:
    try:
        attributes = json.loads((path / "zarr.json").read_bytes())["attributes"]
        ours = {*VARIABLES.split(), "zarr.json", ".DS_Store"}
        return FORMAT_KEY in attributes and all(entry.name in ours for entry in path.iterdir())
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _swap(new: Path, out: Path, old: Path, overwrite: bool) -> None:
    try:
        if overwrite and out.exists():
            out.rename(old)
        new.rename(out)
    finally:
        if old.exists() and not out.exists():
            old.rename(out)
    (old / "zarr.json").unlink(missing_ok=True)


def _geometry(domains: Sequence[Domain]) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """Shapes share their faces and prescribed vertices."""
    number = {domain: i for i, domain in enumerate(dict.fromkeys(domains))}
    index = np.array([number[domain] for domain in domains], np.int32)
    domains = list(number)
    vertices = np.stack([domain.mesh.vertices for domain in domains])
    mass = np.stack([domain.mass for domain in domains])
    shape, pick = (("shape",), slice(None)) if len(domains) > 1 else ((), 0)
    return {
        "vertices": ((*shape, "vertex", "xyz"), vertices[pick]),
        "mass": ((*shape, "vertex"), mass[pick]),
        "faces": (("face", "corner"), domains[0].mesh.faces.astype(np.int32)),
        "dirichlet": (("vertex",), domains[0].dirichlet),
        **({"shape_index": (("trajectory",), index)} if shape else {}),
    }


def _create_array(
    path: Path,
    axes: tuple[str, ...],
    shape: tuple[int, ...],
    chunks: tuple[int, ...],
    dtype: np.dtype,
) -> zarr.Array:
    return zarr.create_array(
        path,
        shape=shape,
        chunks=chunks,
        dtype=dtype,
        dimension_names=axes,
        fill_value=np.nan if dtype.kind == "f" else 0,
        compressors=[BloscCodec(cname="lz4", shuffle="shuffle"), Crc32cCodec()],
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
    )
