"""A solver's own values on the boundary of a volume, which count before those of its cells."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Indices
from curvbench.manifolds.files.cells import Faces
from curvbench.manifolds.files.polygons import FileField, Polygons
from curvbench.manifolds.topology import positions_within


def with_patches(faces: Faces, fields: Mapping[str, FileField]) -> Polygons:
    """Patches replace the faces that they lie on. Their masked rows take the volume's values."""
    skin, patches, sheets = faces
    if not len(patches.sizes):
        return replace(faces.surface, fields=dict(fields))
    patch, face = _overlaps(patches, skin)
    points = np.unique(patches.corners)
    rows = {
        "point": (points, patches.joined(points)),
        "cell": (patches.cells[patch], skin.cells[face]),
    }
    for field in (field for field in fields.values() if np.ma.is_masked(field.values)):
        own, behind = rows[field.place]
        is_absent = np.ma.getmaskarray(field.values)[own, 0]
        field.values[own[is_absent]] = field.values[behind[is_absent]]
    bare = skin.picked(~np.isin(np.arange(len(skin.sizes)), face))
    outer = patches.picked(np.isin(np.arange(len(patches.sizes)), patch))
    return replace(bare.followed_by(outer).followed_by(sheets), fields=dict(fields))


def facing_out(skin: Polygons, inside: Floats) -> Polygons:
    """Each face away from its point `inside`. Formats and solvers differ in how they wind cells."""
    owners, step = skin.owners, positions_within(skin.sizes)
    first, size = np.arange(len(step)) - step, skin.sizes[owners]
    points = skin.vertices[skin.corners] - inside[owners]
    cones = np.cross(points, points[first + (step + 1) % size]) * points[first]
    is_inward = np.bincount(owners, cones.sum(axis=1), len(skin.sizes)) < 0
    return replace(
        skin, corners=skin.corners[first + np.where(is_inward[owners], -step, step) % size]
    )


def _overlaps(patches: Polygons, skin: Polygons) -> tuple[Indices, Indices]:
    """The pairs of which one has all the other's corners, as a quad has its triangles'."""
    one, other = (
        sparse.csr_array(
            (np.ones(len(x.corners)), (x.owners, x.joined(x.corners))),
            shape=(len(x.sizes), len(x.vertices)),
        ).sign()
        for x in (patches, skin)
    )
    shared = (one @ other.T).tocoo()
    patch, face = shared.coords
    fewer = np.minimum(np.diff(one.indptr)[patch], np.diff(other.indptr)[face])
    is_within = shared.data >= fewer.clip(min=3)
    return patch[is_within], face[is_within]
