"""A folder of simulation results as a dataset: a file is a sample, and a series a trajectory."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from curvbench.core import limits
from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError, warn
from curvbench.core.progress import progress
from curvbench.datasets.given import RESERVED
from curvbench.datasets.originals import GROUP
from curvbench.datasets.reader import Dataset
from curvbench.importers.folder import find_samples, importing, split_by_folders
from curvbench.manifolds.files import Frame, read_frames
from curvbench.manifolds.files.fields import Surface
from curvbench.manifolds.files.polygons import FileField
from curvbench.manifolds.files.scanning import collected_warnings
from curvbench.manifolds.files.series import naming
from curvbench.manifolds.original import Original
from curvbench.manifolds.repair import describe


def import_meshes(
    folder: str | PathLike[str],
    out: str | PathLike[str],
    *,
    inputs: Sequence[str] = (),
    targets: Sequence[str],
    seed: int = 0,
    dt: float | None = None,
    order: int | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Convert a folder of simulation results into a dataset.

    The files are read one at a time, and nothing is rescaled. For the formats and the kinds of
    field, see docs/your-results.md.

    Args:
        folder: A folder of mesh files that hold fields, or one such file.
        out: The path of the new dataset.
        inputs: The names of the fields that a model is given. It always gets the shape too.
        targets: The names of the fields that a model must predict.
        seed: The seed of the split, where the names of subfolders do not decide it.
        dt: The time step, in place of the one that a series states.
        order: The number of frames of a series that a model is given: 1, or 2 for waves.
        overwrite: Whether to replace a dataset that is already at `out`.

    Returns:
        The new `Dataset`.
    """
    limits.require_count("--seed", seed, 0, limits.MAX_SEED)
    inputs, targets = ([names] if isinstance(names, str) else names for names in (inputs, targets))
    results = Results(find_samples(Path(folder)), [*inputs, *targets])
    splits = split_by_folders(list(results.files))
    with progress("Importing", len(results.files)) as advance:

        def samples() -> Iterator[dict[str, Any]]:
            for name in results.files:
                yield results.sample(name) | ({"split": int(splits[name])} if splits else {})
                advance()

        dataset = Dataset.from_samples(
            out,
            samples(),
            inputs=[stored for name in inputs for stored in results.stored_as[name]],
            targets=[stored for name in targets for stored in results.stored_as[name]],
            dt=dt,
            order=order,
            seed=seed,
            name=f"meshes/{Path(folder).resolve().stem}",
            overwrite=overwrite,
        )
    results.warn_of_changes()
    return dataset


def list_fields(folder: str | PathLike[str]) -> tuple[int, Counter[tuple[str, str, str]]]:
    """The number of samples, and in how many of them each (name, place, kind) occurs."""
    files, found = find_samples(Path(folder)), Counter[tuple[str, str, str]]()
    with progress("Reading", len(files)) as advance:
        for name, path in files.items():
            with importing(name), collected_warnings():
                fields = next(read_frames(path)).polygons.fields
            found.update((key, field.place, field.kind) for key, field in fields.items())
            advance()
    return len(files), found


class Results:
    """Makes samples of files, and counts what that changed. The first file sets the form."""

    def __init__(self, files: dict[str, Path], wanted: Sequence[str]) -> None:
        self.files, self.first = files, next(iter(files))
        with importing(self.first), collected_warnings() as remarks:
            frame = next(read_frames(files[self.first]))
            fields = {name: _field(frame, name) for name in wanted}
            self.surface = Surface(frame.polygons)
        self.is_series = frame.time is not None
        self.kinds = {name: field.kind for name, field in fields.items()}
        self.stored_as = {name: _names(name, field) for name, field in fields.items()}
        stored = Counter(each for names in self.stored_as.values() for each in names)
        for name in (name for name, count in stored.items() if count > 1):
            raise CurvbenchError(f"Two of the fields would be stored as {name!r}. Leave one out.")
        self.moments: set[float] = set()  # that steady files claim to be of
        self.repairs, self.repaired = Counter[str](), list[str]()
        self.remarks = dict.fromkeys(remarks, self.first)  # Each with the first file to cause it.

    def sample(self, name: str) -> dict[str, Any]:
        times, frames = [], list[dict[str, Floats]]()
        with importing(name), collected_warnings() as remarks:
            for frame in read_frames(self.files[name]):
                with naming(frame.label):
                    self._take_mesh(frame, may_change=not frames)
                    frames.append(self._values(frame))
                times.append(frame.time)
                if not self.is_series and (stamp := frame.polygons.fields.get("TimeValue")):
                    self.moments.add(float(stamp.values[0, 0]))
        surface = self.surface
        for remark in remarks:
            self.remarks.setdefault(remark, name)
        if surface.repairs:
            self.repairs.update(surface.repairs)
            self.repaired.append(name)
        sample: dict[str, Any] = frames[0]
        if self.is_series:
            sample = {key: np.stack([frame[key] for frame in frames]) for key in sample}
            sample["time"] = np.array(times)
        if not surface.is_cloud:
            sample["faces"] = surface.mesh.faces
            if not np.array_equal(surface.polygons.corners, surface.mesh.faces.ravel()) or (
                len(surface.polygons.vertices) != surface.mesh.vertex_count
            ):
                sample[GROUP] = Original(surface.polygons)
        return sample | {
            "vertices": surface.mesh.vertices,
            "file": name,
            "file_vertex": surface.file_vertex,
        }

    def warn_of_changes(self) -> None:
        for name, stored in self.stored_as.items():
            if stored != [name]:
                why = "is a reserved name" if len(stored) == 1 else "is neither scalar nor vector"
                warn(f"The field {name!r} {why}, so it is stored as {', '.join(stored)}.")
        if len(self.moments) > 1:
            warn(
                "The files are of different times, but each became a steady sample. If they are "
                "frames of runs, one run may now lie in several splits: list each run's frames in "
                "a .pvd or .series file."
            )
        if self.repaired:
            warn(
                f"Repaired {len(self.repaired):,} of the {len(self.files):,} meshes, first "
                f"{self.repaired[0]}. In all: {' '.join(describe(self.repairs))}"
            )
        for remark, name in self.remarks.items():
            warn(f"First in {name}: {remark}")

    def _take_mesh(self, frame: Frame, may_change: bool) -> None:
        if (frame.time is not None) != self.is_series:
            raise CurvbenchError(
                f"Only one of it and {self.first} is a time series. Import steady results and "
                "series from separate folders."
            )
        if frame.polygons.has_mesh_of(self.surface.polygons):
            return  # Runs often share a mesh, and repair takes most of the time.
        if not may_change:
            raise CurvbenchError(
                "The mesh changes within the series, and a trajectory needs a fixed one. Save the "
                "motion as a field on the first mesh, or import the folder of the frames without "
                "the series file, to have each frame as a steady sample."
            )
        self.surface = Surface(frame.polygons)

    def _values(self, frame: Frame) -> dict[str, Floats]:
        values: dict[str, Floats] = {}
        for name, kind in self.kinds.items():
            field = _field(frame, name)
            if field.kind != kind:
                raise CurvbenchError(
                    f"Its field {name!r} is a {field.kind}, but in {self.first} it is a {kind}."
                )
            columns = self.surface.carry(name, field)
            if self.surface.jumps(field):
                warn(f"The field {name!r} differs between welded points, which take its mean.")
            if field.place == "number" and kind == "vector":  # the same at every vertex
                columns = columns.repeat(self.surface.mesh.vertex_count, axis=0)
            if kind == "vector":
                parts = [np.pad(columns, [(0, 0), (0, 3 - columns.shape[1])])]
            else:
                parts = [columns[0, 0]] if field.place == "number" else list(columns.T)
            values.update(zip(self.stored_as[name], parts, strict=True))
        return values


def _field(frame: Frame, name: str) -> FileField:
    """NAME_2 is also a component of NAME."""
    fields: Mapping[str, FileField] = frame.polygons.fields
    if name in fields:
        return fields[name]
    whole, _, digits = name.rpartition("_")
    if whole in fields and digits in map(str, range(fields[whole].values.shape[1])):
        return FileField(fields[whole].place, fields[whole].values[:, [int(digits)]])
    raise CurvbenchError(
        f"It has no field {name!r}. Its fields are: {', '.join(fields) or 'none'}."
    )


def _names(name: str, field: FileField) -> list[str]:
    if (count := field.values.shape[1]) > 3:
        return [f"{name}_{component}" for component in range(count)]
    return [f"{name}_field" if name in RESERVED else name]
