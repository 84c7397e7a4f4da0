"""Splitting, flipping and relaxing. None of them needs a consistent winding."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.manifolds.operators import mean_of_faces
from curvbench.manifolds.remeshing.working_mesh import (
    FREE,
    ON_CREASE,
    WorkingMesh,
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


def split(working: WorkingMesh, is_long: Mask) -> WorkingMesh:
    """Halve every long edge once. A face with several is split along the longest first."""
    table = working.table
    midpoints = np.where(is_long, working.vertex_count + is_long.cumsum() - 1, -1)
    faces = working.faces
    edges = table.find(faces, np.roll(faces, -1, axis=1))
    urgency = np.r_[working.lengths * is_long, 0]  # Edge −1 stands for those made here.
    for _ in range(3):
        splits = urgency[edges].max(axis=1) > 0
        order = (urgency[edges[splits]].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(faces[splits], order, axis=1).T
        ab, bc, ca = np.take_along_axis(edges[splits], order, axis=1).T
        middle, new = midpoints[ab], np.full_like(ab, -1)
        faces = np.r_[faces[~splits], np.c_[a, middle, c], np.c_[middle, b, c]]
        edges = np.r_[edges[~splits], np.c_[new, new, ca], np.c_[new, bc, new]]

    halved = working.is_crease & is_long
    halves = np.c_[table.ends[halved].ravel(), midpoints[halved].repeat(2)]
    return WorkingMesh(
        np.r_[working.vertices, working.vertices[table.ends[is_long]].mean(axis=1)],
        faces,
        np.r_[table.ends[working.is_crease & ~is_long], halves],
        np.r_[working.pinned, np.zeros(is_long.sum(), bool)],
    )


def flip_to_delaunay(
    working: WorkingMesh, length: float, random: np.random.Generator
) -> WorkingMesh:
    """Flip edges whose opposite angles add up to more than π, where the surface allows it."""
    for _ in range(FLIP_ROUNDS):
        sides = _flippable(working, length)
        if len(sides) == 0:
            break
        sides = sides[random.permutation(len(sides))]
        first_claim = np.full(len(working.faces), len(sides))
        np.minimum.at(first_claim, sides // 3, np.arange(len(sides))[:, None])
        sides = sides[(first_claim[sides // 3] == np.arange(len(sides))[:, None]).all(axis=1)]
        corners = working.faces.ravel().copy()
        c, d = corners[opposite_corner(sides)].T
        _, once = np.unique(edge_keys(c, d), return_index=True)
        (first, second), c, d = sides[once].T, c[once], d[once]
        # (a, b, c) becomes (a, d, c), and the face beyond gives up a for c.
        second_a = np.where(corners[second] == corners[first], second, next_corner(second))
        corners[next_corner(first)], corners[second_a] = d, c
        working = replace(working, faces=corners.reshape(-1, 3))
    return working


def _flippable(working: WorkingMesh, length: float) -> Indices:
    """(edge, 2): the sides along each edge that should be flipped, and may be."""
    table, sides = working.table, working.table.sides[~working.is_crease]
    quads = table.corners[np.c_[sides[:, 0], next_corner(sides[:, 0]), opposite_corner(sides)]]
    a, b, c, d = working.vertices[quads.T]
    wanted = angle_between(a - c, b - c) + angle_between(a - d, b - d) > np.pi + 1e-3
    sides, quads = sides[wanted], quads[wanted]

    points = working.vertices[quads]
    a, b, c, d = points.transpose(1, 0, 2)
    normal = np.cross(d - c, b - a)
    is_shallow = np.abs(dot(normal, c - a)) < DEEPEST_FLIP * length * np.sqrt(dot(normal, normal))
    after = area_vectors(points[:, [[0, 3, 2], [1, 2, 3]]])
    stays_unfolded = angle_between(after[:, 0], after[:, 1]) < 1.7
    is_new = (table.find(quads[:, 2], quads[:, 3]) < 0) & (quads[:, 2] != quads[:, 3])
    return sides[is_shallow & stays_unfolded & is_new]


def relax(working: WorkingMesh, onto_surface: Projection, onto_creases: Projection) -> WorkingMesh:
    """Move vertices towards the middle of their neighbours, and back onto the original."""
    points = working.vertices.copy()
    free, sliding = working.ranks == FREE, working.ranks == ON_CREASE
    points[free] = onto_surface((points + _shifts_on_surface(working))[free])
    points[sliding] = onto_creases((points + _shifts_on_creases(working))[sliding])
    before = working.vertices[working.faces]
    suspects = np.arange(len(working.faces))
    while len(suspects):
        spoilt = suspects[~is_sound_change(before[suspects], points[working.faces[suspects]])]
        undone = np.zeros(working.vertex_count, bool)
        undone[working.faces[spoilt]] = True
        undone &= (points != working.vertices).any(axis=1)
        points[undone] = working.vertices[undone]
        suspects = np.flatnonzero(undone[working.faces].any(axis=1))
    return replace(working, vertices=points)


def _shifts_on_surface(working: WorkingMesh) -> Floats:
    neighbours = working.adjacency @ working.vertices / working.adjacency.sum(axis=1)[:, None]
    shifts = neighbours - working.vertices
    # The mean of n nᵀ picks out the normal part, whichever way each face is wound.
    normals = working.face_normals
    across = mean_of_faces(working) @ (normals[:, :, None] * normals[:, None, :]).reshape(-1, 9)
    return 0.8 * (shifts - np.einsum("vij,vj->vi", across.reshape(-1, 3, 3), shifts))


def _shifts_on_creases(working: WorkingMesh) -> Floats:
    """Along the longer of a vertex's two crease edges, by a quarter of their difference."""
    ends = working.table.ends[working.is_crease]
    tails, heads = np.r_[ends, ends[:, ::-1]].T
    order = np.argsort(tails, kind="stable")
    order = order[working.ranks[tails[order]] == ON_CREASE].reshape(-1, 2)
    vertex = tails[order[:, 0]]
    arms = working.vertices[heads[order]] - working.vertices[vertex, None]
    lengths = np.linalg.norm(arms, axis=2)
    pulls = (lengths - lengths[:, ::-1]).clip(min=0) / (4 * lengths)
    shifts = np.zeros_like(working.vertices)
    shifts[vertex] = (pulls[..., None] * arms).sum(axis=1)
    return shifts
