"""Remove faces whose three corners lie on a line, without opening cracks.

Exporters close T-junctions with such faces. Dropping one would leave a slit that heat cannot
cross, so the face beyond its long side is split at its middle corner instead.
"""

import heapq
import math
from collections import defaultdict
from itertools import combinations

import numpy as np

from curvbench.core.arrays import Floats, Indices, Mask


def are_flat(vertices: Floats, faces: Indices, tolerance: float) -> Mask:
    """Whether each face's smallest height is within the tolerance."""
    first, second = (vertices[faces[:, corner]] - vertices[faces[:, 0]] for corner in (1, 2))
    lengths = [np.linalg.norm(side, axis=1) for side in (first, second, second - first)]
    return np.linalg.norm(np.cross(first, second), axis=1) <= tolerance * np.max(lengths, axis=0)


def remove_flat_faces(vertices: Floats, faces: Indices, tolerance: float) -> tuple[Indices, int]:
    """The new faces, and how many were flat."""
    flat = are_flat(vertices, faces, tolerance)
    if flat.all() or not flat.any():
        return faces[~flat], int(flat.sum())
    nearby = np.isin(faces, faces[flat]).any(axis=1)
    faces = faces.copy()
    faces[nearby] = _flip_long_sides(vertices, faces[nearby].tolist(), flat[nearby].tolist())
    return faces[~are_flat(vertices, faces, tolerance)], int(flat.sum())


def _flip_long_sides(vertices: Floats, faces: list[list[int]], flat: list[bool]) -> list[list[int]]:
    faces_at: defaultdict[frozenset[int], set[int]] = defaultdict(set)
    longest_first: list[tuple[float, int, int, int]] = []

    def enter(face: int) -> None:
        sides = list(combinations(faces[face], 2))
        for side in sides:
            faces_at[frozenset(side)].add(face)
        if flat[face]:
            length, a, b = max((math.dist(vertices[a], vertices[b]), a, b) for a, b in sides)
            heapq.heappush(longest_first, (-length, face, a, b))

    def leave(face: int) -> None:
        for side in combinations(faces[face], 2):
            faces_at[frozenset(side)].discard(face)

    for face in range(len(faces)):
        enter(face)
    for _ in range(100 * len(faces)):  # Sides only get shorter; the bound guards against rounding.
        if not longest_first:
            break
        _, face, a, b = heapq.heappop(longest_first)
        sharing = faces_at[frozenset((a, b))]
        if face not in sharing or not flat[face]:
            continue
        (middle,) = set(faces[face]) - {a, b}
        closes_a_gap = any(len(faces_at[frozenset((end, middle))]) > 1 for end in (a, b))
        beyond = sharing - {face}
        leave(face)
        if len(beyond) != 1 or not closes_a_gap:
            continue
        (other,) = beyond
        (apex,) = set(faces[other]) - {a, b}
        if apex == middle or faces_at[frozenset((middle, apex))]:
            continue
        leave(other)
        faces[face] = [middle if vertex == a else vertex for vertex in faces[other]]
        faces[other] = [middle if vertex == b else vertex for vertex in faces[other]]
        flat[face] = flat[other]
        enter(face)
        enter(other)
    return faces
