"""Writes any source as a dataset, which takes its name only once it is complete."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import zarr

from curvbench.core.atomic import replace_folder, require_free, staging
from curvbench.core.errors import CurvbenchError
from curvbench.core.fingerprints import fingerprint
from curvbench.core.limits import require_disk
from curvbench.core.progress import progress
from curvbench.core.workers import ALONE, Workers
from curvbench.datasets.cells import OF_FACES
from curvbench.datasets.formats import READERS, WRITERS
from curvbench.datasets.originals import GROUP, OriginalsWriter
from curvbench.datasets.schema import Header, layout_of
from curvbench.datasets.source import Source, Trajectory
from curvbench.pdes.named import SOURCE


def write_dataset(
    out: Path,
    source: Source,
    *,
    workers: Workers = ALONE,
    overwrite: bool = False,
    name: str | None = None,
) -> None:
    require_vacant(out, overwrite)
    require_disk(out, len(source.split) * sum(map(source.bytes_of, source.fields)))
    with workers.in_order(source.stored, source.chunks(), source.footprint) as chunks:
        source.check()
        _write(out.resolve(), source, chunks, overwrite, name)


def _write(
    out: Path, source: Source, chunks: Iterable[list[Trajectory]], overwrite: bool, name: str | None
) -> None:
    version = source.header.rules.format_version
    with staging(out) as scratch, progress("Writing", len(source.split) or None) as advance:
        folder = scratch / "new"
        writer, originals = WRITERS[version](folder, source), OriginalsWriter(folder)
        names, digests = source.header.field_names, list[str]()
        for trajectories in chunks:
            for trajectory in trajectories:
                writer.append(trajectory)
                originals.append(source.original(len(digests)))
                digests.append(
                    trajectory.domain.fingerprint_with(trajectory.values[n] for n in names)
                )
                advance()
        writer.close()
        originals.close()
        vertices = zarr.open_array(folder / "dirichlet").size
        header = replace(
            source.header,
            name=f"{name}@{source.header.fingerprint[:6]}" if name else source.header.name,
            layout=layout_of(source.split, len(source.times), vertices),
            digest=fingerprint(digests),
        )
        # Last of all: without its group's metadata, nothing opens a killed run's remains.
        zarr.create_group(folder, attributes=header.to_attributes(source.fields))
        require_vacant(out, overwrite)
        replace_folder(folder, out)
        (folder / "zarr.json").unlink(missing_ok=True)  # The old one goes as a whole.


def require_vacant(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return
    if not _is_only_a_dataset(out):
        raise CurvbenchError(
            f"{out} exists and is not a curvbench dataset, or holds other files too, so even "
            "--overwrite will not replace it. Choose another --out."
        )
    require_free(out, overwrite)


def header_at(path: Path) -> Header | None:
    with suppress(OSError, ValueError, KeyError, TypeError, CurvbenchError):
        return Header.from_attributes(json.loads((path / "zarr.json").read_bytes())["attributes"])
    return None


def _is_only_a_dataset(path: Path) -> bool:
    if not (header := header_at(path)):
        return False
    ours = {*READERS[2].required, *map(header.variable, header.stored_names)}
    ours |= {SOURCE, "file_vertex", *OF_FACES, "cell_count", GROUP, "zarr.json", ".DS_Store"}
    return all(entry.name in ours for entry in path.iterdir())
