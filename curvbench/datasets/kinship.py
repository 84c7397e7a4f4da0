"""Which of a user's samples are so related that a model could recall one from another."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import KDTree

from curvbench.core.arrays import Floats, Indices
from curvbench.datasets.fields import Field
from curvbench.datasets.shapes import Domain

WAVES, MOST_ROWS = 12, 50_000  # a field is sketched by its integrals against them, at so many rows
ROUNDING = 1e-6  # of a value, by which a copy may differ
NEAR = 0.2  # of the samples' spread: relatives are closer to each other
SURE, LIKELY = 30, 4  # times as close to each other as to any other sample
EXACT_TREE, NEIGHBOURS = 2000, 32  # Of more samples, only so many neighbours are compared.
SAME_FRAME = 1e-3  # of its change from the frame before
# In a file's name, as in run3/frame_0012.vtp or run3_time=0.5.vtu.
FRAME = re.compile(
    r"(?<![a-z])(frame|step|time|timestep|iter|iteration|snap|snapshot)[ _.=-]?\d+(\.\d+)?",
    re.IGNORECASE,
)

Links = Indices  # (link, 2)


class Kinship:
    """It keeps a few numbers of each frame, so that samples can come one at a time."""

    def __init__(self, fields: Sequence[Field], targets: Sequence[str]) -> None:
        self._fields, self._targets, self._files = fields, targets, list[str | None]()
        self._sketches = {field.name: list[Floats]() for field in fields}
        self._shapes, self._offsets = list[Floats](), dict[str, float]()

    def add(self, domain: Domain, values: Mapping[str, Floats], file: str | None = None) -> None:
        points = domain.mesh.vertices
        if not self._files:
            rng, self._centre = np.random.default_rng(0), points.mean(axis=0)
            sizes = np.geomspace(1, 20, WAVES) / (np.linalg.norm(np.ptp(points, axis=0)) or 1)
            self._waves, self._phases = (
                rng.normal(size=(3, WAVES)) * sizes,
                rng.uniform(0, 6, WAVES),
            )
        self._files.append(file)
        self._shapes.append(self._sketch(np.ones((1, len(points), 1)), points, domain.mass))
        for field in self._fields:
            x = np.asarray(values[field.name], float)
            x = x if field.moves else x[None]
            if field.kind == "number":
                self._sketches[field.name].append(np.nan_to_num(x)[:, None])
                continue
            rows = (
                (domain.tiling.centres, domain.tiling.areas)
                if field.on_cells
                else (points, domain.mass)
            )
            offset = self._offsets.setdefault(field.name, float(np.nan_to_num(x[0]).mean()))
            columns = x.reshape(*x.shape[:2], -1)
            self._sketches[field.name].append(self._sketch(columns, *rows, offset))

    def sure(self) -> Iterator[tuple[str, Links]]:
        """Each kind of relation, in words. The closest comes last."""
        yield "are frames of one run", self._by_name()
        yield "overlap in time", self._by_frames()
        yield "are copies, or all but the same", self._by_distance(SURE, 0)

    def likely(self) -> Links:
        """Most samples lie in tight clusters, as a run's frames do."""
        return self._by_distance(LIKELY, len(self._files) // 2)

    def _sketch(self, values: Floats, points: Floats, mass: Floats, offset: float = 0) -> Floats:
        """(frame, number). The waves lie in space, so the order of the rows does not matter."""
        some = slice(None, None, 1 + len(mass) // MOST_ROWS)
        waves = np.cos((points[some] - self._centre) @ self._waves + self._phases)
        weighted = np.nan_to_num(waves * mass[some, None] / mass[some].sum())
        return (weighted.T @ np.nan_to_num(values[:, some] - offset)).reshape(len(values), -1)

    def _by_name(self) -> Links:
        runs = [FRAME.sub("#", file) if file else f"{k}" for k, file in enumerate(self._files)]
        _, first, run = np.unique(runs, return_index=True, return_inverse=True)
        return np.c_[np.arange(len(run)), first[run]]

    def _by_frames(self) -> Links:
        """One frame at two different times. Runs may well share their start, or their end."""
        moving = [x.name for x in self._fields if x.moves and x.name in self._targets]
        if not moving:
            return np.zeros((0, 2), int)
        frames = np.concatenate([_scaled(np.array(self._sketches[x])) for x in moving], axis=-1)
        steps = np.linalg.norm(np.diff(frames, axis=1), axis=-1)
        changes = np.minimum(np.c_[steps[:, :1], steps], np.c_[steps, steps[:, -1:]])
        sample, time = np.nonzero(changes > 1e3 * ROUNDING)
        if not len(sample):
            return np.zeros((0, 2), int)
        points = frames[sample, time, :: 1 + frames.shape[-1] // (2 * WAVES)]
        gaps, near = KDTree(points).query(points, 4, distance_upper_bound=SAME_FRAME)
        one, rank = np.nonzero(gaps < SAME_FRAME * changes[sample, time, None])
        other = near[one, rank]
        return np.c_[sample[one], sample[other]][time[one] != time[other]]

    def _by_distance(self, ratio: float, least: int) -> Links:
        """The short edges of the samples' spanning tree, up to a leap in their lengths."""
        parts = [_scaled(np.array(x)) for x in (self._shapes, *self._sketches.values())]
        points = np.hstack([x.reshape(len(x), -1) / x.shape[1] ** 0.5 for x in parts])
        if points.shape[1] > 2 * WAVES:
            points = points @ np.random.default_rng(0).normal(size=(points.shape[1], 2 * WAVES))
        links, lengths = _spanning_tree(points / (np.linalg.norm(points.std(axis=0)) or 1))
        leaps = (lengths[1:] > ratio * lengths[:-1]) & (lengths[:-1] < NEAR)
        count = max(
            [(lengths <= ROUNDING).sum(), *(k for k in np.flatnonzero(leaps) + 1 if k >= least)]
        )
        links = links[:count]
        for field in self._fields:  # Designs that differ in a number are distinct, however alike.
            if field.kind == "number" and not field.moves and field.name not in self._targets:
                one, other = np.ravel(self._sketches[field.name])[links.T]
                links = links[np.abs(one - other) <= 10 * ROUNDING * np.abs(one)]
        return links


def families(count: int, links: Sequence[Links]) -> Indices:
    """A label for each sample. They count up in the order of their first members."""
    ends = np.concatenate([np.zeros((0, 2), int), *links]).T
    graph = sparse.coo_array((np.ones(ends.shape[1]), ends), (count, count))
    return connected_components(graph, directed=False)[1]


def _scaled(sketches: Floats) -> Floats:
    """(sample, frame, number), to a spread of one. What varies only by rounding becomes zero."""
    offsets = sketches - sketches.mean(axis=(0, 1))
    spread, size = (np.sqrt((x**2).sum(axis=-1).mean()) for x in (offsets, sketches))
    return offsets / spread if spread > 10 * ROUNDING * size else 0 * offsets


def _spanning_tree(points: Floats) -> tuple[Links, Floats]:
    """Its edges and their lengths, from the shortest on."""
    links, rows = [np.zeros((0, 2), int)], np.arange(len(points))
    while len(rows) > 1:
        count = len(rows) if len(rows) <= EXACT_TREE else NEIGHBOURS
        gaps, near = KDTree(points[rows]).query(points[rows], count)
        starts = count * np.arange(len(rows) + 1)
        tree = minimum_spanning_tree(sparse.csr_array((gaps.ravel() + 1e-30, near.ravel(), starts)))
        links.append(rows[np.transpose(tree.tocoo().coords)])
        rows = rows[np.unique(connected_components(tree, directed=False)[1], return_index=True)[1]]
    edges = np.concatenate(links)
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    return edges[lengths.argsort()], np.sort(lengths)
