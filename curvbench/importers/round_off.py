"""Targets that hold nothing but round-off, which a relative error would take for a signal."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from curvbench.core.arrays import Floats
from curvbench.importers.runs import FILL_VALUES, Run, stem_of

SINGLE, DOUBLE = 1e-6, 1e-12  # of the largest component: what a solver's precision leaves of zero
ROUGH = 0.7  # Neighbours differ this much of what any two values do, or more, in noise.
PROBES = 2000


class Component(NamedTuple):
    field: str
    column: int
    is_named: bool  # by the user, and not just as a part of its tensor


def round_off(runs: Iterable[Run], suspects: Mapping[str, Component]) -> list[str]:
    """Those that vary by no more in any run. The runs are read only until each one has."""
    left, runs = dict(suspects), iter(runs)
    roughness, sizes = {name: list[float]() for name in left}, dict.fromkeys(left, 0.0)
    while left and (run := next(runs, None)):
        for name, (field, column, _) in list(left.items()):
            frames = run.fields[field]
            stored = np.stack([frame.values[:, column] for frame in frames])
            resolution = np.finfo(np.promote_types(stored.dtype, "f4")).eps
            values = np.ma.masked_where(~(np.abs(stored) < FILL_VALUES), stored.astype(np.float64))
            if not values.count() or values.ptp(axis=1).max() <= 4 * resolution * abs(values).max():
                continue
            largest = max(run.largest.get(stem_of(x), 0) for x in (name, field))
            sizes[name] = max(sizes[name], abs(values).max() / (largest or np.nan))
            if not 0 < sizes[name] <= SINGLE:
                del left[name]
            else:
                liveliest = values[values.ptp(axis=1).argmax()]
                roughness[name].append(_roughness(_sites(run, frames[0].place), liveliest))
    return [
        name
        for name, component in left.items()
        if np.mean(roughness[name] or 1) > ROUGH
        or (sizes[name] < DOUBLE and not component.is_named)
    ]


def _sites(run: Run, place: str) -> Floats:
    polygons = run.surface.polygons
    if place == "point":
        return polygons.vertices[run.surface.points]
    sums = np.zeros((len(polygons.sizes), 3))
    np.add.at(sums, polygons.owners, polygons.vertices[polygons.corners])
    return sums / polygons.sizes.clip(min=1)[:, None]


def _roughness(sites: Floats, masked: np.ma.MaskedArray) -> float:
    """Near 1 for noise, and near 0 for a field that the mesh resolves."""
    sites, first = np.unique(sites[~np.ma.getmaskarray(masked)], axis=0, return_index=True)
    values = masked.compressed()[first] / abs(masked).max()
    probes = np.arange(0, len(sites), len(sites) // PROBES + 1)
    nearest = KDTree(sites).query(sites[probes], k=[min(2, len(sites))])[1][:, 0]
    return float(np.mean((values[probes] - values[nearest]) ** 2) / (2 * values.var() or 1))
