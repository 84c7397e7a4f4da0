"""Stored values as models see them: finite, and at every vertex."""

import numpy as np

from curvbench.core.arrays import Floats, Mask
from curvbench.datasets.fields import Field
from curvbench.datasets.shapes import Domain


def at_vertices(field: Field, values: Floats, domain: Domain) -> Floats:
    """(frame, vertex[, xyz]) from a field's frames. It is NaN where nothing is known."""
    if field.kind == "number":
        return values[:, None].repeat(len(domain.mass), 1)
    if field.is_direction:
        products = values[..., None] * values[..., None, :]  # They are the same for v and −v.
        return _principal(
            _from_cells(products, domain) if field.on_cells else products, domain.mass
        )
    return _from_cells(values, domain) if field.on_cells else values


def filled(values: Floats, mass: Floats) -> tuple[Floats, Mask]:
    """(frame, vertex, …) with each frame's mean in place of NaN, and where that was not needed."""
    known = ~np.isnan(values)
    weights = known * mass.reshape(-1, *[1] * (values.ndim - 2))
    return np.where(known, values, mean_of(np.where(known, values, 0), weights)), known


def mean_of(values: Floats, weights: Floats) -> Floats:
    """Along the second axis, which stays. It is zero where nothing has weight."""
    total = weights.sum(axis=1, keepdims=True)
    return (values * weights).sum(axis=1, keepdims=True) / np.where(total > 0, total, 1)


def _from_cells(values: Floats, domain: Domain) -> Floats:
    spread = domain.tiling.at_vertices
    if (known := ~np.isnan(values)).all():
        return spread(values)
    with np.errstate(invalid="ignore"):
        return spread(np.where(known, values, 0)) / spread(known)


def _principal(products: Floats, mass: Floats) -> Floats:
    """The main axis of each mean of vvᵀ, as long as those v are.

    All point to the side of the whole surface's main axis, so that neighbours mostly agree.
    """
    axes = np.linalg.eigh(products).eigenvectors[..., -1]
    overall = np.linalg.eigh(np.einsum("v,fvij->fij", mass, products)).eigenvectors[..., -1]
    overall *= np.sign(np.take_along_axis(overall, np.abs(overall).argmax(1)[:, None], 1))
    signs = np.where(np.vecdot(axes, overall[:, None]) < 0, -1, 1)
    return axes * (signs * np.sqrt(np.trace(products, axis1=-2, axis2=-1)))[..., None]
