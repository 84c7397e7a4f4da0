"""Formats 2 and 3: a mesh for each shape and any fields, as CF's contiguous ragged arrays.

Shapes lie end to end along `vertex` and `face`, and the trajectories' values along `point` and
`cell`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.datasets import source as sources
from curvbench.datasets.cells import OF_FACES, Cells
from curvbench.datasets.fields import Field
from curvbench.datasets.formats.base import GEOMETRY, Chunking, Reader, Writer, axes_of
from curvbench.datasets.formats.variables import Growing, Variables, store
from curvbench.datasets.schema import Header

# Each ragged axis, and the axis whose members divide it among them.
OWNERS = {"vertex": "shape", "face": "shape", "point": "trajectory"}
VERTICES = 2**16  # in a chunk of the geometry
KEPT_CHUNKS = 160


class RaggedReader(Reader):
    required = (*Reader.required, "shape_index", *(f"{axis}_count" for axis in OWNERS))

    def __init__(self, variables: Variables, header: Header) -> None:
        super().__init__(variables, header)
        self._kept: dict[tuple[str, int], np.ndarray] = {}
        counts = {axis: variables.read(f"{axis}_count") for axis in OWNERS}
        self._has_cells = bool(header.integrals) or "cell" in variables.sizes
        if self._has_cells:
            for name in (*OF_FACES, "cell_count"):
                variables.require(name in variables.arrays, f"the variable {name} is missing")
            counts["cell"] = variables.read("cell_count")
        self.starts = {axis: np.r_[0, np.cumsum(sizes)] for axis, sizes in counts.items()}
        self.vertex_counts, self.shape_index = counts["vertex"], variables.read("shape_index")
        variables.require(
            all(x[-1] == variables.sizes.get(axis, x[-1]) for axis, x in self.starts.items())
            and np.array_equal(
                counts["point"], self.vertex_counts.take(self.shape_index, mode="clip")
            ),
            "its counts of vertices, faces and points do not fit its variables",
        )
        chunk = variables.chunk(header.variable(header.targets[0]))
        chunk = chunk if "point" in chunk else variables.chunk("file_vertex") | chunk
        groups, frames = self.starts["point"][:-1] // chunk["point"], chunk.get("time", 1)
        points = int(np.bincount(groups, counts["point"]).max())
        values = sum(math.prod(field.shape(frames, points, 2 * points)) for field in self.fields)
        self.chunking = Chunking(groups, frames, 8 * values)

    @property
    def fields(self) -> list[Field]:
        axes = {n: self.variables.axes(self.header.variable(n)) for n in self.header.stored_names}
        fields = (
            Field.with_axes(name, ["vertex" if axis == "point" else axis for axis in own])
            for name, own in axes.items()
        )
        return [replace(x, is_direction=x.name in self.header.directions) for x in fields]

    def cells_of(self, shape: int) -> Cells | None:
        if not self._has_cells:
            return None
        row, starts = np.argmax(self.shape_index == shape), self.starts["cell"]
        of_face, flipped = (self.of_shape(name, shape) for name in OF_FACES)
        count = int(starts[row + 1] - starts[row])
        self.variables.require(
            np.all((of_face >= 0) & (of_face < count)), "its faces name cells that it lacks"
        )
        return Cells(of_face, flipped, count)

    def of_shape(self, name: str, shape: int) -> np.ndarray:
        axis = axes_of(name)[0]
        (start, end), size = self.starts[axis][shape : shape + 2], self.variables.chunk(name)[axis]
        chunks = range(start // size, max(end - 1, start) // size + 1)
        parts = (self._chunk(name, i)[max(start - i * size, 0) : end - i * size] for i in chunks)
        return np.concatenate(list(parts))

    def _chunk(self, name: str, index: int) -> np.ndarray:
        """Training visits the shapes of a few chunks at a time, in any order."""
        if (name, index) not in self._kept:
            if len(self._kept) == KEPT_CHUNKS:
                del self._kept[next(iter(self._kept))]
            size = self.variables.chunk(name)[axis := axes_of(name)[0]]
            where = {axis: slice(index * size, (index + 1) * size)}
            self._kept[name, index] = self.variables.read(name, **where)
        return self._kept[name, index]

    def values(self, name: str, rows: Indices, frames: slice = slice(None)) -> Sequence[Floats]:
        axes = self.variables.axes(name := self.header.variable(name))
        if (axis := _along(axes)) == "trajectory":
            return list(self.variables.read(name, trajectory=rows, time=frames))
        values, starts = list[Floats](), self.starts[axis]
        for run in np.split(rows, np.flatnonzero(np.diff(self.chunking.of_trajectory[rows])) + 1):
            first = starts[run[0]]
            where = {axis: slice(first, starts[run[-1] + 1]), "time": frames}
            read = self.variables.read(name, **where)
            spans = (np.arange(starts[row], starts[row + 1]) - first for row in run)
            values += [read.take(span, axes.index(axis)) for span in spans]
        return values


class RaggedWriter(Writer):
    def __init__(self, folder: Path, source: sources.Source) -> None:
        super().__init__(folder, source)
        self.counts: dict[str, list[int]] = {"vertex": [], "face": [], "cell": []}
        points = source.rows_per_chunk * source.vertex_count
        chunk = {"trajectory": 1024, "point": points, "vertex": VERTICES, "face": 2 * VERTICES}
        chunk["cell"] = 2 * points
        chunk["time"] = max(sources.CHUNK_BYTES // (8 * points), 1)
        has_cells = source.header.integrals or any(field.on_cells for field in source.fields)
        self.geometry = (*GEOMETRY, *OF_FACES) if has_cells else GEOMETRY
        variables = {name: axes_of(name) for name in self.geometry} | {"file_vertex": ("point",)}
        for field in source.fields:
            axes = tuple("point" if axis == "vertex" else axis for axis in field.axes)
            variables[source.header.variable(field.name)] = (
                ("trajectory", *axes) if field.kind == "number" else axes
            )
        for name, axes in variables.items():
            self.growing[name] = Growing(folder / name, axes, _along(axes), chunk)

    def add_shape(self, geometry: dict[str, np.ndarray]) -> None:
        self.counts["vertex"].append(len(geometry["vertices"]))
        self.counts["face"].append(len(geometry["faces"]))
        for name in self.geometry:
            self.growing[name].append(geometry[name])

    def append(self, trajectory: sources.Trajectory) -> None:
        """Files with one mesh may still number their vertices differently."""
        super().append(trajectory)
        if cells := trajectory.domain.cells:
            self.counts["cell"].append(cells.count)
        in_order = np.arange(len(trajectory.domain.mass))
        self.growing["file_vertex"].append(
            in_order if trajectory.file_vertex is None else trajectory.file_vertex
        )

    def add_field(self, field: Field, values: Floats) -> None:
        variable = self.growing[self.source.header.variable(field.name)]
        variable.append(values[None] if field.kind == "number" else values)

    def store_shapes(self) -> None:
        store(self.folder / "shape_index", ("trajectory",), np.array(self.shape_index, "i4"))
        counts = self.counts | {"point": [self.counts["vertex"][i] for i in self.shape_index]}
        for axis, owner in (OWNERS | {"cell": "trajectory"}).items():
            if len(sizes := np.array(counts[axis], "i8")):
                store(self.folder / f"{axis}_count", (owner,), sizes, sample_dimension=axis)


def _along(axes: Sequence[str]) -> str:
    """The axis along which a variable's shapes or trajectories follow each other."""
    return next(axis for axis in axes if axis != "time")
