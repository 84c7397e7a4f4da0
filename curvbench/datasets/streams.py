"""A source of the user's own samples, which come one at a time and may differ in their meshes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from curvbench.core import limits
from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.core.fingerprints import fingerprint
from curvbench.datasets.contents import SampleContents
from curvbench.datasets.formats.ragged import OWNERS, RaggedReader
from curvbench.datasets.given import RESERVED, GivenSample
from curvbench.datasets.kinship import Kinship
from curvbench.datasets.originals import GROUP
from curvbench.datasets.schema import Header
from curvbench.datasets.source import Source, Trajectory
from curvbench.datasets.splits import drawn_split, given_split

if TYPE_CHECKING:
    from curvbench.manifolds.original import Original

TIME_TOLERANCE = 0.03  # of a step: files hold their times with few digits
RUN = "_run"  # In a sample, a name that it shares with the other frames of its run.
_END = object()


class Stream(Source):
    """The first sample decides the kinds of the fields, and the times."""

    dtype = "float64"

    def __init__(
        self,
        samples: Iterable[Mapping[Any, Any]],
        inputs: Sequence[str],
        targets: Sequence[str],
        *,
        dt: float | None,
        order: int | None,
        seed: int,
        name: str,
        on_cells: Sequence[str] | None = None,
        directions: Sequence[str] = (),
        record: Sequence[str] = (),
    ) -> None:
        inputs, targets = _names(inputs), _names(targets)
        if not targets:
            raise CurvbenchError("Name at least one field among the targets.")
        limits.require_count("--seed", seed, 0, limits.MAX_SEED)
        if dt is not None:
            limits.require_positive("dt", dt)
        self.name, self.seed, self.stated_dt, self.masked = name, seed, dt, targets
        self.split, self.splits = np.zeros(0, np.int8), list[int | None]()
        self.files, self.digests = list[str | None](), list[str]()
        self.on_cells = None if on_cells is None else _listed(on_cells)
        self._samples = iter(samples)
        self._next = next(self._samples, _END)
        if self._next is _END:
            raise CurvbenchError("There are no samples.")
        with self._sample() as first:
            self.vertex_count, self.has_faces = len(first.domain.mass), first.has_faces
            self.first_times, is_timed = first.times, dt is not None or first.times is not None
            self.contents = SampleContents(
                first, inputs, targets, _listed(directions), _listed(record), is_timed
            )
            self.fields, frames = self.contents.fields, self.contents.frames
            self.header = self._describe(
                inputs, targets, frames, first.order if order is None else order
            )

    @cached_property
    def kinship(self) -> Kinship:
        seen = [field for field in self.fields if field.name in self.header.field_names]
        return Kinship(seen, self.header.targets)

    def chunks(self) -> Iterator[range]:
        while self._next is not _END:
            limits.require_count(
                "The number of samples", len(self.files) + 1, 1, limits.MAX_TRAJECTORIES
            )
            yield range(len(self.files), len(self.files) + 1)
            self._next = next(self._samples, _END)
        self._conclude()

    def made(self, rows: Sequence[int]) -> list[Trajectory]:
        with self._sample() as given:
            domain, frames = self.contents.domain_of(given), len(self.times)
            if given.has_faces != self.has_faces:
                raise CurvbenchError("Meshes and point clouds cannot share a dataset.")
            if self.splits and (given.split is None) != (self.splits[0] is None):
                raise CurvbenchError("Give a split with every sample, or with none.")
            limits.require_trajectory(frames, len(domain.mass))
            values = self.contents.values_of(given, domain, frames, self.header.window)
            if self.header.dt and (times := given.times) is not None:
                _require_even(times, times if self.first_times is None else self.first_times)
            self.kinship.add(domain, values, given.sample.get(RUN, given.file))
            self.digests.append(domain.fingerprint_with(values.values()))
            self.splits.append(given.split)
            self.files.append(given.file)
            return [Trajectory(domain, values, given.file_vertex)]

    def original(self, row: int) -> "Original | None":
        return GivenSample(self._next, row).sample.get(GROUP)

    @contextmanager
    def _sample(self) -> Iterator[GivenSample]:
        """The present one. An error says which that is."""
        given = GivenSample(self._next, len(self.files), self.on_cells)
        try:
            yield given
        except CurvbenchError as error:
            raise CurvbenchError(f"Cannot store {given.label}. {error}") from None

    def _describe(
        self, inputs: list[str], targets: list[str], frames: int | None, order: int | None
    ) -> Header:
        moves = any(field.moves for field in self.fields)
        for field in (field for field in self.fields if field.name in targets):
            if moves and not field.moves:
                raise CurvbenchError(f"The target {field.name} has no time axis, though others do.")
            if not moves and field.name in inputs:
                raise CurvbenchError(f"{field.name} is both an input and a steady target.")
        variables = variable_names([field.name for field in self.fields])
        header = Header(
            name="",
            fingerprint="",
            inputs=inputs,
            targets=targets,
            others=[x.name for x in self.fields if x.name not in (*inputs, *targets)],
            directions=[x.name for x in self.fields if x.is_direction],
            integrals={str(x): [f.name for f in own] for x, own in self.contents.integrals.items()},
            protocol="fields",
            variables=variables,
        )
        if not moves:
            if self.stated_dt or order:
                raise CurvbenchError(
                    "No field has a time axis, so there is no dt or order. A run's frames must "
                    "be one sample, or the files of one .pvd or .series."
                )
            self.times = np.zeros(1)
            return header
        assert frames is not None
        limits.require_count("order", order := 1 if order is None else order, 1, 2)
        limits.require_count("The number of frames", frames, order + 1, limits.MAX_STEPS + order)
        if (times := self.first_times) is not None and not self.stated_dt:
            self.times, dt = times, (times[-1] - times[0]) / (frames - 1)
        else:
            dt = float(self.stated_dt or 0)
            self.times = dt * np.arange(frames)
        limits.require_positive("The time step", dt)
        state = [name for name in targets if name not in inputs]
        return replace(
            header,
            inputs=state + inputs,
            window=int(order),
            order=int(order),
            dt=float(dt),
            rollout=True,
        )

    def _conclude(self) -> None:
        self.contents.require_useful()
        self.header = replace(self.header, masked=self.contents.masked)
        if self.splits[0] is None:
            self.split = drawn_split(self.kinship, len(self.files), self.seed)
        else:
            labels = [file or f"sample {k}" for k, file in enumerate(self.files)]
            stated = np.array(self.splits, np.int8)
            self.split = given_split(self.kinship, stated, self.seed, labels.__getitem__)
        header = self.header
        described = [header.inputs, header.targets, header.dt, header.order, self.digests]
        described += filter(None, [self.contents.declared])
        identity = fingerprint(described, self.split)
        files = [file or "" for file in self.files] if any(self.files) else None
        self.header = replace(
            header, name=f"{self.name}@{identity[:6]}", fingerprint=identity, files=files
        )


def _listed(given: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([given] if isinstance(given, str) else given))


def _names(given: Sequence[str]) -> list[str]:
    for name in (names := _listed(given)):
        if not isinstance(name, str) or name in RESERVED:
            raise CurvbenchError(f"{name!r} cannot name a field. Choose another name.")
    return names


def variable_names(names: Sequence[str]) -> dict[str, str]:
    """Another name for each field whose own would not do for a folder on every system."""
    taken, variables = {*RaggedReader.required, *OWNERS, *OWNERS.values(), *RESERVED}, {}
    taken.add("cell_count")
    for place, name in enumerate(names):
        is_plain = re.fullmatch(r"(?!field_\d)[a-z]([\w -]{0,99}\w)?", name, re.A | re.I)
        if not is_plain or name.lower() in taken:
            variables[name] = f"field_{place}"
        taken.add(name.lower())
    return variables


def _require_even(times: Floats, first: Floats) -> None:
    step = (first[-1] - first[0]) / (len(first) - 1)
    gaps = np.abs(times - times[0] - step * np.arange(len(times)))
    if not gaps.max() < TIME_TOLERANCE * step:
        frame = int(gaps.argmax())
        raise CurvbenchError(
            f"Its time steps are uneven, or not the first sample's {step:g}: frame {frame} is at "
            f"t = {times[frame]:g}. Save every run's frames at the same even spacing."
        )
