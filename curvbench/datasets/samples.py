"""A split of a dataset as samples: windows of k frames in and the next one out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.datasets.schema import Domain, Header
from curvbench.pdes.base import Equation

BUFFER_BYTES = 2**26  # A larger split is streamed, and shuffled within buffers of this size.


@dataclass(frozen=True, eq=False)
class Problem:
    """What a predictor is told before it is fitted."""

    equation: Equation | None
    dt: float | None
    domains: Sequence[Domain]
    targets: Sequence[str]


@dataclass(frozen=True, eq=False)
class Inputs:
    """All that a predictor sees of some samples on one shape, in float64 and physical units."""

    domain: Domain
    # (sample, frame, vertex), oldest frame first. A field that is constant in time has one frame.
    fields: Mapping[str, Floats]
    # (sample, vertex, target): the next frame on the prescribed vertices, and zero elsewhere.
    boundary: Floats
    targets: Sequence[str]
    order: int

    def __len__(self) -> int:
        return len(self.boundary)

    def copy(self) -> "Inputs":
        fields = {name: values.copy() for name, values in self.fields.items()}
        return replace(self, fields=fields, boundary=self.boundary.copy())

    def _frame(self, frame: int) -> Floats:
        return np.stack([self.fields[name][:, frame] for name in self.targets], axis=-1)

    @cached_property
    def current(self) -> Floats:
        """uᵗ (sample, vertex, target); zero in a steady problem."""
        return self._frame(-1) if self.order else np.zeros_like(self.boundary)

    @cached_property
    def extrapolated(self) -> Floats:
        """What models predict a change from: uᵗ, or 2uᵗ − uᵗ⁻¹ in second-order equations."""
        return 2 * self.current - self._frame(-2) if self.order == 2 else self.current

    @property
    def prescribed_change(self) -> Floats:
        return np.where(self.domain.dirichlet[:, None], self.boundary - self.extrapolated, 0)

    def channels(self) -> Floats:
        """(sample, vertex, channel): each frame's fields, static ones, the prescribed change."""
        window = max(values.shape[1] for values in self.fields.values())
        moving = [values for values in self.fields.values() if values.shape[1] == window]
        columns = [values[:, frame] for frame in range(window) for values in moving]
        columns += [values[:, 0] for values in self.fields.values() if values.shape[1] < window]
        if self.domain.dirichlet.any():
            columns += list(np.moveaxis(self.prescribed_change, -1, 0))
        return np.stack(columns, axis=-1)

    def impose(self, prediction: Floats) -> Floats:
        """The prediction, with the prescribed values set."""
        return np.where(self.domain.dirichlet[:, None], self.boundary, prediction)


@dataclass(frozen=True, eq=False)
class Batch:
    inputs: Inputs
    truth: Floats  # (sample, vertex, target)
    index: Indices  # each sample's place in its split


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples are numbered by trajectory, in the dataset's order, and then by time."""

    header: Header
    domains: Sequence[Domain]
    trajectories: Indices
    shape_index: Indices  # for each of `trajectories`
    windows: int  # in each trajectory
    chunk_rows: int
    trajectory_bytes: int
    read: Callable[[str, Indices], Floats]

    def __len__(self) -> int:
        return len(self.trajectories) * self.windows

    @property
    def groups(self) -> Indices | None:
        """Each sample's shape or else its trajectory. None if no two samples share one."""
        units = self.shape_index if len(self.domains) > 1 else self.trajectories
        labels, groups = np.unique(units.repeat(self.windows), return_inverse=True)
        return groups if len(labels) < len(self) else None

    def batches(self, size: int, rng: np.random.Generator | None = None) -> Iterator[Batch]:
        """Every sample once, shuffled if `rng` is given. A batch keeps to one shape."""
        for places in self._buffers(rng):
            fields = self._buffered(places)
            groups = _groups(self.shape_index[places].repeat(self.windows), size, rng)
            for group in rng.permutation(len(groups)) if rng else range(len(groups)):
                rows, starts = np.divmod(groups[group], self.windows)
                yield self._batch(fields, rows, starts, places[rows])
            del fields  # before the next buffer is read

    def sequences(self, size: int) -> Iterator[list[Batch]]:
        """Some trajectories on one shape at a time, as a batch for each step."""
        for places in self._buffers(None):
            fields = self._buffered(places)
            for rows in _groups(self.shape_index[places], size, None):
                starts = (np.full(len(rows), step) for step in range(self.windows))
                yield [self._batch(fields, rows, start, places[rows]) for start in starts]

    def batch(self, index: int) -> Batch:
        """One sample."""
        places, starts = np.divmod([index], self.windows)
        if len(self.trajectories) * self.trajectory_bytes <= BUFFER_BYTES:
            return self._batch(self._everything, places, starts, places)
        return self._batch(self._load(places), np.array([0]), starts, places)

    def _buffered(self, places: Indices) -> dict[str, Floats]:
        return self._everything if len(places) == len(self.trajectories) else self._load(places)

    def _buffers(self, rng: np.random.Generator | None) -> Iterator[Indices]:
        """Places in this split, grouped into whole chunks that fit in a buffer."""
        chunk_of = self.trajectories // self.chunk_rows
        chunks = np.unique(chunk_of)
        per_buffer = max(BUFFER_BYTES // (self.chunk_rows * self.trajectory_bytes), 1)
        if rng and len(chunks) > per_buffer:
            chunks = rng.permutation(chunks)
        for start in range(0, len(chunks), per_buffer):
            yield np.flatnonzero(np.isin(chunk_of, chunks[start : start + per_buffer]))

    @cached_property
    def _everything(self) -> dict[str, Floats]:
        return self._load(np.arange(len(self.trajectories)))

    def _load(self, places: Indices) -> dict[str, Floats]:
        names = dict.fromkeys([*self.header.inputs, *self.header.targets])
        return {name: self.read(name, self.trajectories[places]) for name in names}

    def _batch(
        self, fields: dict[str, Floats], rows: Indices, starts: Indices, places: Indices
    ) -> Batch:
        header, domain = self.header, self.domains[self.shape_index[places[0]]]

        def frames(name: str, offsets: Sequence[int]) -> Floats:
            if fields[name].ndim == 2:
                return fields[name][rows, None].astype(float)
            return fields[name][rows[:, None], starts[:, None] + offsets].astype(float)

        truth = np.stack([frames(name, [header.window])[:, 0] for name in header.targets], axis=-1)
        inputs = Inputs(
            domain=domain,
            fields={name: frames(name, range(header.window or 1)) for name in header.inputs},
            boundary=np.where(domain.dirichlet[:, None], truth, 0),
            targets=header.targets,
            order=header.order,
        )
        return Batch(inputs, truth, places * self.windows + starts)


def _groups(shapes: Indices, size: int, rng: np.random.Generator | None) -> list[Indices]:
    """Positions in `shapes`, in groups of up to `size` that each keep to one shape."""
    groups: list[Indices] = []
    for shape in np.unique(shapes):
        members = np.flatnonzero(shapes == shape)
        members = rng.permutation(members) if rng else members
        groups += np.split(members, range(size, len(members), size))
    return groups
