"""Fits cells to a problem: finer at narrow peaks and tight curves, and cut along interfaces.

A refinement level tightens every criterion, so the error estimate sees what is left.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.families.shapes import Shape
from curvbench.manifolds.subdivision import PARTS, Places, Subdivision
from curvbench.pdes.features import Features, Interface
from curvbench.pdes.language.calculus import POSITION, symbol
from curvbench.pdes.language.formula import TIME, Formula
from curvbench.solvers.setting import Points, Setting
from curvbench.symbolic.intervals import Interval, bounds

ARC = 0.5  # at level 0: the angle by which an interface may turn within a cell
ROUGHLY = 5  # times that
SHARE = 8e-3  # at level 0: of a formula's integral, which a cell may fail to show
SNAP = 2e-3  # of an edge: an interface this near to its end goes through that
HIDDEN = 3  # times what the samples span: bounds that reach further hide something between them
MAX_ADDED, MAX_ROUNDS = 20_000, 64  # cells at level 0, and bisections
HALVINGS = 14  # of an edge, to find where an interface crosses it
SLABS = 8  # of time
INSIDE = 0.98 * PARTS + 0.02 / 3

Split = tuple[Subdivision, Indices]  # with the cell that each came from
Marks = Callable[
    ["SampledCells"], tuple[Mask, Mask]
]  # those to refine, and those that hide something


def fitted(setting: Setting, tiles: Subdivision, level: int, duration: float) -> Subdivision:
    """The slivers that a cut leaves are stiff, so a start's jumps are only roughly resolved."""
    features, arc = Features(setting.problem), ARC / 1.5**level
    labels = [setting.problem.in_file[name].name for name in features.labels]
    seams = {name: own for name in labels if len((own := setting.shape.seams(name))[0])}
    marks: dict[object, Marks] = {
        x: Peak(x, SHARE / 2**level, duration, x in features.on_boundary) for x in features.peaks
    }
    for one in (one for one in features.interfaces if _may_curve(setting, one)):
        marks[one.gap] = partial(_curved, one, arc * (ROUGHLY if one.only_at_start else 1))
    marks |= {name: partial(_near_seams, name, *own, arc) for name, own in seams.items()}
    tiles = _refined(setting, tiles, level, marks)[0]
    tiles = _cut_along(setting, tiles, [x for x in features.interfaces if not x.only_at_start])[0]
    for name in seams:
        tiles = _cut(tiles, partial(_label, setting, name), False, SNAP, are_labels=True)[0]
    return tiles


def fitted_to_start(setting: Setting, tiles: Subdivision, level: int) -> Split:
    """Finer ones, over which it is integrated."""
    jumps = [one for one in Features(setting.problem).interfaces if one.only_at_start]
    marks = {x: partial(_curved, x, ARC / 1.5**level) for x in jumps if _may_curve(setting, x)}
    tiles, origins = _refined(setting, tiles, level, marks)
    tiles, own = _cut_along(setting, tiles, jumps)
    return tiles, origins[own]


def _refined(setting: Setting, tiles: Subdivision, level: int, marks: Mapping[Any, Marks]) -> Split:
    most, is_new = len(tiles.cells) + MAX_ADDED * 1.5**level, np.ones(len(tiles.cells), bool)
    origins = np.arange(len(tiles.cells))
    for left in range(MAX_ROUNDS if marks else 0, 0, -1):
        cells, is_marked = (
            SampledCells(setting, tiles, np.flatnonzero(is_new)),
            np.zeros_like(is_new),
        )
        found = {what: mark(cells) for what, mark in marks.items()}
        is_marked[is_new] = np.any([own for own, _ in found.values()], axis=0)
        if left == 1 or len(tiles.cells) + is_marked.sum() > most or not is_marked.any():
            for what in (what for what, (_, hides) in found.items() if hides.any()):
                raise CurvbenchError(
                    f"{what} may have features that are too narrow or too many to resolve. Widen "
                    "them, or write it so that its large parts do not cancel."
                )
            break
        tiles, parents = tiles.bisected(is_marked)
        origins, is_new = origins[parents], np.bincount(parents)[parents] > 1
    return tiles, origins


def _cut_along(setting: Setting, tiles: Subdivision, interfaces: Sequence[Interface]) -> Split:
    """Along those of every sample."""
    origins = np.arange(len(tiles.cells))
    for one in interfaces:
        names = *one.gap.names, *_sites(setting, one)
        for sample in range(max((len(setting.numbers.get(x, [0])) for x in names), default=1)):
            side = partial(_gap, setting, one.gap, sample)
            tiles, own = _cut(tiles, side, one.only_on_boundary, 0 if one.is_exact else SNAP)
            origins = origins[own]
    return tiles, origins


def _may_curve(setting: Setting, one: Interface) -> bool:
    """Within a face. A plane does where the face stands for a curved surface."""
    return not one.is_linear or type(setting.shape) is not Shape


def _sites(setting: Setting, one: Interface) -> list[str]:
    return [f"{name}_x" for name in one.gap.names if name in setting.problem.points]


class SampledCells:
    """Some cells, each seen at its `PARTS`. Values are (part, cell, sample)."""

    def __init__(self, setting: Setting, tiles: Subdivision, cells: np.ndarray) -> None:
        self.setting, self.tiles, self.cells = setting, tiles, cells
        self.points, self.areas = setting.at(tiles.places(PARTS, cells)), tiles.areas[cells, None]
        self.positions = self.shaped(self.points.positions)
        self.radii = np.linalg.norm(self.positions - self.positions[-1], axis=-1).max(axis=0)

    @property
    def is_on_boundary(self) -> Mask:
        """(cell, 1)."""
        is_open = self.tiles.edges.face_counts[self.tiles.sides[self.cells]] == 1
        return np.asarray(is_open.any(axis=1, keepdims=True))

    def shaped(self, values: Floats) -> Floats:
        return values.reshape(len(PARTS), len(self.cells), -1)

    def bounds(self, formula: Formula, times: Interval | None = None) -> tuple[Interval, Interval]:
        """At the parts, and over each whole cell."""
        at_parts = boxes_at(self.points, formula, times)
        whole, radii = dict(at_parts), self.radii[:, None]
        for x, (values, _) in at_parts.items():
            if np.ndim(values) == 2:
                values = self.shaped(values)
                low, high, bulge = values.min(axis=0), values.max(axis=0), _bend(values) / 2
                is_distance = str(x) in self.setting.problem.points
                low = (values[-1] - 1.1 * radii).clip(0) if is_distance else low - bulge
                at_parts[x], whole[x] = (values, values), (low, high + bulge)
        return bounds(formula.expression, at_parts), bounds(formula.expression, whole)


def boxes_at(points: Points, formula: Formula, times: Interval | None) -> dict:
    known = {symbol(name): points[name] for name in formula.names}
    known |= zip(POSITION, points.positions.T[..., None], strict=True)
    boxes = {x: (values, values) for x, values in known.items()}
    began = points.setting.numbers[TIME]
    return boxes | ({symbol(TIME): (began + times[0], began + times[1])} if times else {})


class Peak:
    """A cell is refined while it would miss a share of the formula's integral.

    Of a formula that moves, it takes the least and the most that each point sees.
    """

    def __init__(self, formula: Formula, share: float, duration: float, on_boundary: bool) -> None:
        self._on_boundary = on_boundary
        self.formula, self.share, self._totals = formula, share, dict[int, Floats]()
        self._slabs: Sequence = (
            [*pairwise(np.linspace(0, duration, 1 + SLABS))] if formula.moves else [None]
        )

    def __call__(self, cells: SampledCells) -> tuple[Mask, Mask]:
        found, sizes = np.zeros((2, len(cells.cells)), bool), cells.areas
        if self._on_boundary:
            sizes = np.sqrt(sizes) * cells.is_on_boundary
        for k, (seen, limit) in enumerate(self._envelopes(cells)):
            seen = np.nan_to_num(seen, posinf=0, neginf=0)
            mean = (
                (sizes * seen.mean(axis=0)).sum(axis=0)
                / cells.tiles.mesh.area
                * (not self._on_boundary)
            )
            total = (sizes * np.abs(seen - mean).mean(axis=0)).sum(axis=0)
            total = self._totals[k] = np.maximum(self._totals.get(k, 0), total)
            beyond = np.nan_to_num(np.maximum(limit - seen.max(axis=0), 0), posinf=0)
            hidden = beyond * (beyond > HIDDEN * np.ptp(seen, axis=0) + 1e-9 * np.abs(seen[-1]))
            missed = np.array([np.maximum(_bend(seen), hidden), hidden]) * sizes
            found |= (missed > self.share * total).any(axis=-1)
        return found[0], found[1]

    def _envelopes(self, cells: SampledCells) -> Iterator[tuple[Floats, Floats]]:
        """The upper one, and minus the lower one: at the parts, and over each cell."""
        for slab in self._slabs:
            at_parts, whole = cells.bounds(self.formula, slab)
            for sign, end in (1, 1), (-1, 0):
                seen = at_parts[end] + np.zeros((len(PARTS), len(cells.cells), 1))
                yield sign * seen, sign * whole[end]


def _bend(values: Floats) -> Floats:
    """How far they are from linear in each cell."""
    return np.abs(values - np.tensordot(PARTS, values[:3], 1)).max(axis=0)


def _curved(interface: Interface, arc: float, cells: SampledCells) -> tuple[Mask, Mask]:
    """A circle's chord of angle φ is φ/8 of its length from it."""
    gaps = cells.shaped(cells.setting.gap(interface.gap, cells.points))
    low, high, bend, span = gaps.min(axis=0), gaps.max(axis=0), _bend(gaps), np.ptp(gaps, axis=0)
    least, most = cells.bounds(interface.gap)[1]
    is_hidden = (np.maximum(low - least, most - high) > HIDDEN * span) & (low * high > 0)
    is_near = (low - 2 * bend < 0) & (high + 2 * bend > 0)
    may_cross = (least < 0) & (most > 0) & (cells.radii > 4 * cells.setting.slack)[:, None]
    is_polynomial = interface.gap.expression.is_polynomial()
    is_marked = (is_near & (bend > arc / 8 * span)) | (is_hidden & (not is_polynomial))
    if interface.only_on_boundary:
        may_cross &= cells.is_on_boundary
    return (may_cross & is_marked).any(axis=1), np.zeros(len(cells.cells), bool)


def _near_seams(
    name: str, seams: Floats, sizes: Floats, arc: float, cells: SampledCells
) -> tuple[Mask, Mask]:
    distances, nearest = KDTree(seams).query(cells.positions[-1])
    labels = cells.shaped(_label(cells.setting, name, cells.tiles.places(INSIDE, cells.cells)))
    is_crossed = (distances < cells.radii) | np.ptp(labels, axis=0)[:, 0].astype(bool)
    return is_crossed & (cells.radii > arc / 4 * sizes[nearest]), np.zeros(len(nearest), bool)


def _gap(
    setting: Setting, formula: Formula, sample: int, places: Places, is_vertex: bool
) -> Floats:
    gaps = setting.gap(formula, setting.at(places), is_snapped=is_vertex)
    return gaps[:, min(sample, gaps.shape[1] - 1)]


def _label(setting: Setting, name: str, places: Places, is_vertex: bool = False) -> Floats:
    return setting.shape.piece_at(name, places)


def _cut(
    tiles: Subdivision,
    values: Callable[[Places, bool], Floats],
    only_on_boundary: bool,
    snap: float,
    are_labels: bool = False,
) -> Split:
    """Each edge, where these values change their sign or their label."""
    counts, at_vertices = tiles.edges.face_counts, np.zeros(tiles.cells.max() + 1)
    _, first = np.unique(tiles.cells, return_index=True)
    cell, corner = np.divmod(first, 3)
    places = Places.within(tiles.mesh, tiles.parents[cell], tiles.corners[cell, corner])
    at_vertices[tiles.cells.ravel()[first]] = values(places, True)
    tails, heads = at_vertices[tiles.edges.ends.T]
    is_crossed = tails != heads if are_labels else tails * heads < 0
    if not len(edges := np.flatnonzero(is_crossed & ((counts == 1) | (not only_on_boundary)))):
        return tiles, np.arange(len(tiles.cells))
    low, high, tails, heads = np.zeros(len(edges)), np.ones(len(edges)), tails[edges], heads[edges]
    for _ in range(HALVINGS):
        found = values(tiles.along(edges, middle := (low + high) / 2), False)
        is_before = found == tails if are_labels else found * tails > 0
        low, tails = np.where(is_before, [middle, found], [low, tails])
        high, heads = np.where(is_before, [high, heads], [middle, found])
    crossings = low + (high - low) * (0.5 if are_labels else tails / (tails - heads))
    shares = np.zeros(len(counts))
    shares[edges] = crossings * (np.minimum(crossings, 1 - crossings) > snap)
    return tiles.split(shares)
