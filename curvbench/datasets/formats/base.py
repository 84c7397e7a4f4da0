"""What the formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.datasets.cells import OF_FACES, Cells
from curvbench.datasets.fields import Field
from curvbench.datasets.formats.variables import Growing, Variables, store
from curvbench.datasets.schema import Header
from curvbench.datasets.source import Source, Trajectory

GEOMETRY = ("vertices", "faces", "mass", "dirichlet")


class Chunking(NamedTuple):
    """What is cheap to read together."""

    of_trajectory: Indices
    frames: int
    size: int  # in bytes, at most, over all inputs and targets


class Reader(ABC):
    required: ClassVar[tuple[str, ...]] = (*GEOMETRY, "split", "time")
    vertex_counts: Indices  # of each shape
    shape_index: Indices  # of each trajectory
    chunking: Chunking

    def __init__(self, variables: Variables, header: Header) -> None:
        self.variables, self.header = variables, header
        variables.masked = set(map(header.variable, header.masked))
        for name in (*self.required, *map(header.variable, header.stored_names)):
            variables.require(name in variables.arrays, f"the variable {name} is missing")

    @property
    @abstractmethod
    def fields(self) -> list[Field]: ...

    @abstractmethod
    def of_shape(self, name: str, shape: int) -> np.ndarray:
        """One shape's part of a variable of the geometry."""

    def cells_of(self, shape: int) -> Cells | None:
        return None

    @abstractmethod
    def values(self, name: str, rows: Indices, frames: slice = slice(None)) -> Sequence[Floats]:
        """A field in each of these trajectories, which are in ascending order."""


class Writer(ABC):
    """Takes a source's trajectories in order, and keeps equal shapes once."""

    def __init__(self, folder: Path, source: Source) -> None:
        self.folder, self.source = folder, source
        self.growing: dict[str, Growing] = {}
        self.shape_index: list[int] = []
        self._shapes: dict[str, int] = {}

    @abstractmethod
    def add_shape(self, geometry: dict[str, np.ndarray]) -> None: ...

    @abstractmethod
    def add_field(self, field: Field, values: Floats) -> None: ...

    @abstractmethod
    def store_shapes(self) -> None: ...

    def append(self, trajectory: Trajectory) -> None:
        """A file's fields belong to its shape."""
        original = self.source.header.posed and self.source.original(len(self.shape_index))
        has_fields = original and original.polygons.fields
        key = trajectory.domain.fingerprint + (
            original.fingerprint if original and has_fields else ""
        )
        if key not in self._shapes:
            self._shapes[key] = len(self._shapes)
            self.add_shape(_geometry(trajectory))
        self.shape_index.append(self._shapes[key])
        for field in self.source.fields:
            self.add_field(field, trajectory.values[field.name])

    def close(self) -> None:
        for variable in self.growing.values():
            variable.close()
        self.store_shapes()
        store(self.folder / "time", ("time",), self.source.times)
        store(self.folder / "split", ("trajectory",), self.source.split.astype(np.int8))


def _geometry(trajectory: Trajectory) -> dict[str, np.ndarray]:
    domain = trajectory.domain
    arrays = domain.mesh.vertices, domain.mesh.faces.astype("i4"), domain.mass, domain.dirichlet
    in_file = {} if trajectory.file_vertex is None else {"file_vertex": trajectory.file_vertex}
    of_faces = domain.cells.arrays if domain.cells else {}
    return dict(zip(GEOMETRY, arrays, strict=True)) | in_file | of_faces


def axes_of(geometry_name: str) -> tuple[str, ...]:
    """In one shape."""
    axes = {"vertices": ("vertex", "xyz"), "faces": ("face", "corner")}
    return axes.get(geometry_name, ("face",) if geometry_name in OF_FACES else ("vertex",))
