"""Does a chart make the surface that its author meant? Its vertices alone cannot tell."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import Diagnostic
from curvbench.manifolds.surfaces.base import ParametricSurface
from curvbench.symbolic.singularities import Box, nearest_zeros

POINTS = 40  # along a side
SLIT = 0.03  # A gap is a slit if it is less than this share of the way round.
CREASE = 1e-3  # radians


def chart_diagnostics(surface: ParametricSurface) -> Iterator[Diagnostic]:
    yield from _collapses(surface)
    yield from _contacts(surface)
    yield from _seams(surface)


def _collapses(surface: ParametricSurface) -> Iterator[Diagnostic]:
    def area(points: Floats) -> Floats:
        return np.linalg.norm(_area_vectors(surface, points), axis=-1)

    box = Box(surface.periodic)
    points = nearest_zeros(area, box)[:, 0]
    around = box.clip(points + np.array(list(product((-1, 1), repeat=2)))[:, None] / POINTS)
    # A side may stop just short of a pole, as the message below advises.
    is_inside = (box.clip(points, 1e-9) == points).all(axis=-1)
    if (collapsed := is_inside & (area(points) < 1e-4 * area(around).max(axis=0))).any():
        yield Diagnostic(
            f"The chart collapses, as at a pole or a fold, at {_name(surface, points[collapsed])}. "
            "Choose a --domain that leaves such points out.",
            is_fatal=True,
        )


def _seams(surface: ParametricSurface) -> Iterator[Diagnostic]:
    grid = _grid(np.linspace(0, 1, POINTS))
    for axis, wraps in enumerate(surface.periodic):
        first, last = grid.swapaxes(0, axis)[[0, -1]]
        yield from (_creases if wraps else _slits)(surface, axis, first, last)


def _creases(
    surface: ParametricSurface, axis: int, first: Floats, last: Floats
) -> Iterator[Diagnostic]:
    one, other = _area_vectors(surface, first), _area_vectors(surface, last)
    angle = np.arctan2(_length(np.cross(one, other)), (one * other).sum(axis=-1)).max()
    if angle > CREASE:
        yield Diagnostic(
            f"The chart has a kink of {np.degrees(angle):.3g}° where the ends of {'uv'[axis]} "
            "are joined. Make it periodic, or shorten the --domain to keep them apart.",
            is_fatal=True,
        )


@np.errstate(all="ignore")
def _slits(
    surface: ParametricSurface, axis: int, first: Floats, last: Floats
) -> Iterator[Diagnostic]:
    """Would the chart reach its last side if it went on a little past its first?

    The ends of a spiral may be as near to each other, but it would not.
    """
    ends, starts = surface.positions(last), surface.positions(first)
    there = first[_length(ends[:, None] - starts).argmin(axis=1)]
    for _ in range(4):
        inverse = np.linalg.pinv(np.nan_to_num(surface.tangents(there)))
        there = there + ((ends - surface.positions(there))[:, None] @ inverse)[:, 0]
    lines = surface.positions(np.linspace(first, last, POINTS))
    way_round = _length(np.diff(lines, axis=0)).sum(axis=0)
    meets = _length(ends - surface.positions(there)) < SLIT / 10 * way_round
    meets &= _length(there - Box(surface.periodic).clip(there)) < SLIT
    meets &= there[:, axis] < SLIT
    if meets.mean() < 1 / 4:
        return
    slit = "so they are not joined: the surface has a slit, with a boundary on each side"
    if ((gaps := _length(ends - starts)) < 2 * SLIT * way_round)[meets].all():
        yield Diagnostic(
            f"The two ends of {'uv'[axis]} miss each other by only {gaps[meets].max():.2g}, "
            f"{slit}. To close it, give the --domain exactly, as in 0:2*pi.",
            is_fatal=True,
        )
    else:
        yield Diagnostic(
            f"The two ends of {'uv'[axis]} meet with a twist, {slit}. Unless you mean that, "
            "remove the twist, or shorten the --domain."
        )


def _contacts(surface: ParametricSurface) -> Iterator[Diagnostic]:
    """Pair each point with the one that is most unexpectedly near, and let Newton join them."""
    here = _grid((np.arange(POINTS) + 0.5) / POINTS).reshape(-1, 2)

    def within(points: Floats) -> Floats:
        return np.where(surface.periodic, points % 1, points.clip(0, 1))

    def apart(steps: Floats) -> Floats:
        return steps - np.rint(steps) * surface.periodic

    positions, tangents = surface.positions(here), surface.tangents(here)
    expected = _length(apart(here - here[:, None]) @ tangents)
    nearness = expected / (_length(positions - positions[:, None]) + 1e-12 * expected.max())
    there = here[nearness.argmax(axis=1)]
    for _ in range(12):
        gaps = surface.positions(here) - surface.positions(there)
        jacobian = np.concatenate([surface.tangents(here), -surface.tangents(there)], axis=1)
        steps = (np.nan_to_num(gaps)[:, None] @ np.linalg.pinv(np.nan_to_num(jacobian), 1e-2))[:, 0]
        here, there = within(here - steps[:, :2]), within(there - steps[:, 2:])
    distances = _length(surface.positions(here) - surface.positions(there))
    offsets = apart(there - here)
    expected = _length((offsets[:, None] @ surface.tangents(here))[:, 0])
    if (meets := (_length(offsets) > 1 / POINTS) & (distances < 1e-6 * expected)).any():
        yield Diagnostic(
            f"The chart takes {_name(surface, here[meets])} and {_name(surface, there[meets])} to "
            "the same point: the surface crosses itself, is covered twice, or closes with a twist. "
            "Its sheets are not joined there. Unless you mean that, shorten the --domain, or "
            "give it exactly, as in 0:2*pi."
        )


def _grid(ticks: Floats) -> Floats:
    return np.stack(np.meshgrid(ticks, ticks, indexing="ij"), axis=-1)


def _area_vectors(surface: ParametricSurface, points: Floats) -> Floats:
    return np.cross(*np.moveaxis(surface.tangents(points), -2, 0))


def _length(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("...x,...x->...", vectors, vectors))


def _name(surface: ParametricSurface, points: Floats) -> str:
    return "(u, v) = ({:.4g}, {:.4g})".format(*surface.coordinates(points[0]).round(6) + 0)
