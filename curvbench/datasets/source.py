"""Where a dataset's values come from. The one writer takes any source."""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.core.workers import Footprint
from curvbench.datasets.fields import Field
from curvbench.datasets.schema import Header
from curvbench.datasets.shapes import Domain

if TYPE_CHECKING:
    from curvbench.manifolds.original import Original

CHUNK_BYTES = 2**21
COPIES = 16  # A chunk is made in double precision, with derivatives and other terms.


@dataclass(frozen=True, eq=False)
class Trajectory:
    domain: Domain
    values: Mapping[str, Floats]  # each with the axes of its field
    file_vertex: Indices | None = None  # each vertex's index in the user's file, if that differs


class Source(ABC):
    """The writer reads `header` and `split` last, so they may depend on the trajectories."""

    header: Header
    fields: Sequence[Field]
    times: Floats
    split: Indices
    vertex_count: int  # of a typical shape
    dtype = "float32"
    most_per_chunk = 64
    masked: Container[str] = ()  # the fields that may hold NaN

    @abstractmethod
    def made(self, rows: Sequence[int]) -> list[Trajectory]:
        """Any process may make any of the `chunks`."""

    def check(self) -> None:  # noqa: B027
        """Refuse the data, or warn of them. Other processes may be making chunks meanwhile."""

    def original(self, row: int) -> "Original | None":
        """The mesh of the file that a trajectory lives on. It is asked for once that is made."""
        return None

    def stored(self, rows: Sequence[int]) -> list[Trajectory]:
        """Only the `fields`, and in their precision, since they may have far to travel."""
        return [
            replace(
                made, values={f.name: self._rounded(f, made.values[f.name]) for f in self.fields}
            )
            for made in self.made(rows)
        ]

    def _rounded(self, field: Field, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            rounded = np.asarray(values, self.dtype)
        is_masked = np.isnan(rounded) if field.name in self.masked else False
        if not (np.isfinite(rounded) | is_masked).all():
            raise CurvbenchError(f"The field {field.name} is not finite in {self.dtype}.")
        return rounded

    def bytes_of(self, field: Field) -> int:
        """In a typical trajectory."""
        values = math.prod(field.shape(len(self.times), self.vertex_count, 2 * self.vertex_count))
        return values * np.dtype(self.dtype).itemsize

    @property
    def rows_per_chunk(self) -> int:
        fitting = CHUNK_BYTES // max(map(self.bytes_of, self.fields))
        return min(max(fitting, 1), self.most_per_chunk)

    @property
    def footprint(self) -> Footprint:
        """Of a chunk."""
        size = self.rows_per_chunk * sum(map(self.bytes_of, self.fields))
        return Footprint(COPIES * size, size)

    def chunks(self) -> Iterable[range]:
        rows, size = range(len(self.split)), self.rows_per_chunk
        return [rows[start : start + size] for start in rows[::size]]


@dataclass
class InMemory(Source):
    """Arrays in memory, each with the trajectories along its first axis."""

    header: Header
    domains: Sequence[Domain]  # one for each trajectory, or just one for all
    values: Mapping[Field, Floats]
    times: Floats
    split: Indices
    dtype: str = "float32"
    file_vertex: Indices | None = None
    in_file: "Original | None" = None

    def original(self, row: int) -> "Original | None":
        return self.in_file

    def __post_init__(self) -> None:
        self.fields, self.vertex_count = list(self.values), self.domains[0].mesh.vertex_count
        self.masked = self.header.masked

    def made(self, rows: Sequence[int]) -> list[Trajectory]:
        cells = self.domains[0].cells
        sizes = len(self.times), self.vertex_count, cells.count if cells else 0
        return [
            Trajectory(
                self.domains[row % len(self.domains)],
                {f.name: x[row].reshape(f.shape(*sizes)) for f, x in self.values.items()},
                self.file_vertex,
            )
            for row in rows
        ]
