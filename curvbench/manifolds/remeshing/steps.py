"""Splitting, flipping and relaxing. None of them needs a consistent winding."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.manifolds.operators import mean_of_faces
from curvbench.manifolds.remeshing.draft import (
    FREE,
    ON_CREASE,
    Draft,
    angle_between,
    area_vectors,
    dot,
    is_sound_change,
)
from curvbench.manifolds.topology import edge_keys, next_corner, opposite_corner

LONG = 1.37  # In edge lengths. Thresholds avoid round numbers, which regular meshes would hit.
DEEPEST_FLIP = 0.23
FLIP_ROUNDS = 12

Projection = Callable[[Floats], Floats]  # from points (point, xyz) to those on a surface or curve


def split(draft: Draft, is_long: Mask) -> Draft:
    """Halve every long edge once. A face with several is split along the longest first."""
    table = draft.table
    midpoints = np.where(is_long, draft.vertex_count + is_long.cumsum() - 1, -1)
    faces = draft.faces
    edges = table.find(faces, np.roll(faces, -1, axis=1))
    urgency = np.r_[draft.lengths * is_long, 0]  # Edge −1 stands for those made here.
    for _ in range(3):
        splits = urgency[edges].max(axis=1) > 0
        order = (urgency[edges[splits]].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(faces[splits], order, axis=1).T
        ab, bc, ca = np.take_along_axis(edges[splits], order, axis=1).T
        middle, new = midpoints[ab], np.full_like(ab, -1)
        faces = np.r_[faces[~splits], np.c_[a, middle, c], np.c_[middle, b, c]]
        edges = np.r_[edges[~splits], np.c_[new, new, ca], np.c_[new, bc, new]]

    halved = draft.is_crease & is_long
    halves = np.c_[table.ends[halved].ravel(), midpoints[halved].repeat(2)]
    return Draft(
        np.r_[draft.vertices, draft.vertices[table.ends[is_long]].mean(axis=1)],
        faces,
        np.r_[table.ends[draft.is_crease & ~is_long], halves],
        np.r_[draft.pinned, np.zeros(is_long.sum(), bool)],
    )


def flip_to_delaunay(draft: Draft, length: float, random: np.random.Generator) -> Draft:
    """Flip edges whose opposite angles add up to more than π, where the surface allows it."""
    for _ in range(FLIP_ROUNDS):
        sides = _flippable(draft, length)
        if len(sides) == 0:
            break
        sides = sides[random.permutation(len(sides))]
        first_claim = np.full(len(draft.faces), len(sides))
        np.minimum.at(first_claim, sides // 3, np.arange(len(sides))[:, None])
        sides = sides[(first_claim[sides // 3] == np.arange(len(sides))[:, None]).all(axis=1)]
        corners = draft.faces.ravel().copy()
        c, d = corners[opposite_corner(sides)].T
        _, once = np.unique(edge_keys(c, d), return_index=True)
        (first, second), c, d = sides[once].T, c[once], d[once]
        # (a, b, c) becomes (a, d, c), and the face beyond gives up a for c.
        second_a = np.where(corners[second] == corners[first], second, next_corner(second))
        corners[next_corner(first)], corners[second_a] = d, c
        draft = replace(draft, faces=corners.reshape(-1, 3))
    return draft


def _flippable(draft: Draft, length: float) -> Indices:
    """(edge, 2): the sides along each edge that should be flipped, and may be."""
    table, sides = draft.table, draft.table.sides[~draft.is_crease]
    quads = table.corners[np.c_[sides[:, 0], next_corner(sides[:, 0]), opposite_corner(sides)]]
    a, b, c, d = draft.vertices[quads.T]
    wanted = angle_between(a - c, b - c) + angle_between(a - d, b - d) > np.pi + 1e-3
    sides, quads = sides[wanted], quads[wanted]

    points = draft.vertices[quads]
    a, b, c, d = points.transpose(1, 0, 2)
    normal = np.cross(d - c, b - a)
    is_shallow = np.abs(dot(normal, c - a)) < DEEPEST_FLIP * length * np.sqrt(dot(normal, normal))
    after = area_vectors(points[:, [[0, 3, 2], [1, 2, 3]]])
    stays_unfolded = angle_between(after[:, 0], after[:, 1]) < 1.7
    is_new = (table.find(quads[:, 2], quads[:, 3]) < 0) & (quads[:, 2] != quads[:, 3])
    return sides[is_shallow & stays_unfolded & is_new]


def relax(draft: Draft, onto_surface: Projection, onto_creases: Projection) -> Draft:
    """Move vertices towards the middle of their neighbours, and back onto the original."""
    points = draft.vertices.copy()
    free, sliding = draft.ranks == FREE, draft.ranks == ON_CREASE
    points[free] = onto_surface((points + _shifts_on_surface(draft))[free])
    points[sliding] = onto_creases((points + _shifts_on_creases(draft))[sliding])
    before = draft.vertices[draft.faces]
    suspects = np.arange(len(draft.faces))
    while len(suspects):
        spoilt = suspects[~is_sound_change(before[suspects], points[draft.faces[suspects]])]
        undone = np.zeros(draft.vertex_count, bool)
        undone[draft.faces[spoilt]] = True
        undone &= (points != draft.vertices).any(axis=1)
        points[undone] = draft.vertices[undone]
        suspects = np.flatnonzero(undone[draft.faces].any(axis=1))
    return replace(draft, vertices=points)


def _shifts_on_surface(draft: Draft) -> Floats:
    neighbours = draft.adjacency @ draft.vertices / draft.adjacency.sum(axis=1)[:, None]
    shifts = neighbours - draft.vertices
    # The mean of n nᵀ picks out the normal part, whichever way each face is wound.
    normals = draft.face_normals
    across = mean_of_faces(draft) @ (normals[:, :, None] * normals[:, None, :]).reshape(-1, 9)
    return 0.8 * (shifts - np.einsum("vij,vj->vi", across.reshape(-1, 3, 3), shifts))


def _shifts_on_creases(draft: Draft) -> Floats:
    """Along the longer of a vertex's two crease edges, by a quarter of their difference."""
    ends = draft.table.ends[draft.is_crease]
    tails, heads = np.r_[ends, ends[:, ::-1]].T
    order = np.argsort(tails, kind="stable")
    order = order[draft.ranks[tails[order]] == ON_CREASE].reshape(-1, 2)
    vertex = tails[order[:, 0]]
    arms = draft.vertices[heads[order]] - draft.vertices[vertex, None]
    lengths = np.linalg.norm(arms, axis=2)
    pulls = (lengths - lengths[:, ::-1]).clip(min=0) / (4 * lengths)
    shifts = np.zeros_like(draft.vertices)
    shifts[vertex] = (pulls[..., None] * arms).sum(axis=1)
    return shifts
