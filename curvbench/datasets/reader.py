"""Opens datasets, and refuses damaged ones."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import zarr

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError, lookup
from curvbench.datasets.samples import Problem, Samples
from curvbench.datasets.schema import FORMAT_KEY, Domain, Header, Split
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes import make_equation


class DamagedDataset(CurvbenchError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"The dataset {path} is damaged: {fault}. Generate or copy it again.")
        self.fault = fault


class Dataset:
    """A dataset on disk. Its fields are read when they are asked for."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise CurvbenchError(f"There is no dataset at {path}. `curvbench generate` makes one.")
        foreign = CurvbenchError(f"{path} is not a curvbench dataset, or lacks its zarr.json.")
        if not (self.path / "zarr.json").is_file():
            raise foreign
        with self._reading("its metadata"):
            group = zarr.open_group(self.path, mode="r", use_consolidated=False)
            if FORMAT_KEY not in group.attrs:
                raise foreign
            self.header = Header.from_attributes(dict(group.attrs))
            self.arrays: dict[str, Any] = dict(group.arrays())
            self._check_layout()
        self.split: Indices = self.read("split")
        self.times: Floats = self.read("time")
        if not np.isin(self.split, list(Split)).all():
            raise DamagedDataset(self.path, "split holds values other than 0, 1 and 2")

    @classmethod
    def from_arrays(cls, out: str | PathLike[str], **arrays: Any) -> Self:
        """Store the output of your own solver. The arguments are those of `write_arrays`."""
        from curvbench.datasets.arrays import write_arrays

        write_arrays(Path(out), **arrays)
        return cls(out)

    def __len__(self) -> int:
        return len(self.split)

    def __repr__(self) -> str:
        return f"Dataset({str(self.path)!r})"

    @property
    def field_names(self) -> list[str]:
        """The inputs and targets, each once."""
        return list(dict.fromkeys([*self.header.inputs, *self.header.targets]))

    def read(self, name: str, trajectories: Any = slice(None)) -> np.ndarray:
        """A variable, or some of its rows, with checksums and finiteness checked."""
        with self._reading(f"the variable {name}"):
            values = np.asarray(self.arrays[name].oindex[trajectories])
        if not np.isfinite(values).all():
            raise DamagedDataset(self.path, f"the variable {name} holds values that are not finite")
        return values

    def chunks(self, name: str) -> list[range]:
        """The rows of each of a variable's chunks."""
        array = self.arrays[name]
        rows = range(array.shape[0])
        return [rows[start : start + array.chunks[0]] for start in rows[:: array.chunks[0]]]

    def read_through(self) -> None:
        """Raise if any chunk is damaged, even one that the work at hand would not read."""
        for name in self.arrays:
            for rows in self.chunks(name):
                self.read(name, slice(rows.start, rows.stop))

    @cached_property
    def domains(self) -> list[Domain]:
        vertices, mass = self.read("vertices"), self.read("mass")
        faces, dirichlet = self.read("faces").astype(np.int64), self.read("dirichlet")
        if not np.all((faces >= 0) & (faces < len(dirichlet))):
            raise DamagedDataset(self.path, "its faces name vertices that it lacks")
        mass.flags.writeable = dirichlet.flags.writeable = False  # Scores depend on them.
        if vertices.ndim == 2:
            vertices, mass = vertices[None], mass[None]
        header = self.header
        grid = tuple(header.grid_shape) if header.grid_shape else None
        return [
            Domain(
                Mesh(positions, faces), weights, dirichlet, grid, header.periodic, header.is_flat
            )
            for positions, weights in zip(vertices, mass, strict=True)
        ]

    @cached_property
    def shape_index(self) -> Indices:
        """Which of `domains` each trajectory lives on."""
        return self.read("shape_index") if len(self.domains) > 1 else np.zeros(len(self), int)

    @cached_property
    def problem(self) -> Problem:
        header = self.header
        equation = make_equation(**header.equation) if header.equation else None
        return Problem(equation, header.dt, self.domains, header.targets)

    def samples(self, split: str, *more: str) -> Samples:
        """The samples of "train", "validation" or "test", or of several together."""
        known = {member.name.lower(): member for member in Split}
        wanted = [lookup("split", name.lower(), known) for name in (split, *more)]
        trajectories = np.flatnonzero(np.isin(self.split, wanted))
        arrays = [self.arrays[name] for name in self.field_names]
        return Samples(
            header=self.header,
            domains=self.domains,
            trajectories=trajectories,
            shape_index=self.shape_index[trajectories],
            windows=len(self.times) - self.header.window,
            chunk_rows=arrays[0].chunks[0],
            trajectory_bytes=sum(array.nbytes for array in arrays) // len(self),
            read=self.read,
        )

    def _check_layout(self) -> None:
        required = ["vertices", "faces", "mass", "dirichlet", "split", "time", *self.field_names]
        if missing := [name for name in required if name not in self.arrays]:
            raise DamagedDataset(self.path, f"the variable {missing[0]} is missing")
        sizes: dict[str, int] = {}
        for name, array in self.arrays.items():
            for axis, size in zip(array.metadata.dimension_names, array.shape, strict=True):
                if sizes.setdefault(axis, size) != size:
                    raise DamagedDataset(self.path, f"its variables disagree on the size of {axis}")
            # Zarr would read a missing chunk as its fill value, and say nothing.
            counts = [
                math.ceil(n / chunk) for n, chunk in zip(array.shape, array.chunks, strict=True)
            ]
            for chunk in itertools.product(*map(range, counts)):
                key = array.metadata.encode_chunk_key(chunk)
                if not (self.path / name / key).is_file():
                    raise DamagedDataset(self.path, f"the chunk {name}/{key} is missing")

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, AttributeError) as error:
            cause = (
                "fails its checksum" if "checksum" in str(error) else f"is unreadable ({error!r})"
            )
            raise DamagedDataset(self.path, f"{what} {cause}") from error
