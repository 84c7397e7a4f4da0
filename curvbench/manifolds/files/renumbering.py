"""One mesh in two numberings, as when a run is restarted on other partitions."""

from typing import NamedTuple

import numpy as np

from curvbench.core.arrays import Indices
from curvbench.manifolds.files.polygons import Polygons
from curvbench.manifolds.welding import weld

ROUNDED = 1e-4  # of the size: the most that rounding may have moved a point


class Renumbering(NamedTuple):
    points: Indices  # (2, pair): a point of the first mesh, and one of the second in its place
    polygons: Indices  # for each of the first's, the second's


def renumbering(first: Polygons, second: Polygons) -> Renumbering | None:
    """None if they are not the same polygons. Clouds are compared by their points."""
    count, meshes = len(first.vertices), [_with_polygons(x) for x in (first, second)]
    vertices = np.r_[first.vertices, second.vertices]
    if len(meshes[0].corners) != len(meshes[1].corners) or not np.isfinite(vertices).all():
        return None
    with np.errstate(over="ignore"):
        single = vertices.astype(np.float32).astype(np.float64)
    is_rounded = [part.all() for part in np.split(single == vertices, [count])]
    if (
        any(is_rounded)
        and np.abs(single - vertices).max() < ROUNDED * np.ptp(vertices, axis=0).max()
    ):
        vertices = single  # One of them was saved in single precision.
    places, used = np.arange(len(vertices)), np.r_[meshes[0].corners, count + meshes[1].corners]
    places[used] = weld(vertices, used)[0]
    keys, orders, points = [], [], []
    for mesh, place in zip(meshes, np.split(places, [count]), strict=True):
        key = mesh.keys(place)
        orders.append(order := np.argsort(key, kind="stable"))
        keys.append(key[order])
        points.append(mesh.corners[np.lexsort((place[mesh.corners], order.argsort()[mesh.owners]))])
    if not np.array_equal(keys[0], keys[1]):
        return None
    return Renumbering(np.array(points), orders[1][orders[0].argsort()])


def _with_polygons(mesh: Polygons) -> Polygons:
    if len(mesh.sizes):
        return mesh
    points = np.arange(len(mesh.vertices))
    return Polygons(mesh.vertices, points, np.ones_like(points))
