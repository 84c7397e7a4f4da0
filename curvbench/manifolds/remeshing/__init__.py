"""Isotropic remeshing after Botsch and Kobbelt (2004): split, collapse, flip and relax.

Each step acts on many edges at once. Boundaries and creases are kept as curves and resampled,
the topology never changes, and one-sided surfaces are welcome. Only lengths, angles and indices
decide anything, so units and placement do not matter.
"""

import math

import numpy as np

from curvbench.core.errors import CurvbenchError, warn
from curvbench.manifolds.limits import REMESH_VERTICES
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.remeshing.collapse import collapse_short_edges
from curvbench.manifolds.remeshing.draft import first_draft
from curvbench.manifolds.remeshing.projection import Projector
from curvbench.manifolds.remeshing.steps import LONG, flip_to_delaunay, relax, split

__all__ = ["remesh"]

SIZING_ROUNDS = 12
POLISHING_ROUNDS = 4
TOLERATED_AREA_CHANGE = 0.05
TOLERATED_COUNT_CHANGE = 0.25


def check_count(vertex_count: int) -> None:
    if not isinstance(vertex_count, int | np.integer) or int(vertex_count) not in REMESH_VERTICES:
        raise CurvbenchError(
            f"Cannot remesh to {vertex_count!r} vertices. "
            f"Ask for {REMESH_VERTICES[0]} to {REMESH_VERTICES[-1]:,}."
        )


def remesh(mesh: Mesh, vertex_count: int) -> Mesh:
    """About that many evenly spaced vertices on a manifold, such as `repair` returns."""
    check_count(vertex_count)
    centre = mesh.vertices.mean(axis=0)
    unit = math.sqrt(2 * mesh.area / (math.sqrt(3) * vertex_count))  # The edge length to expect.
    draft = first_draft(Mesh((mesh.vertices - centre) / unit, mesh.faces))
    onto_surface = Projector(draft.vertices[draft.faces])
    onto_creases = Projector(draft.vertices[draft.creases[:, [0, 1, 1]]])
    random = np.random.default_rng(0)

    length = 1.0
    halvings = max(0, math.ceil(math.log2(draft.lengths.max())))
    for round_ in range(halvings + SIZING_ROUNDS):
        if round_ > halvings:
            excess = draft.vertex_count / vertex_count
            length = float(np.clip(length * np.clip(excess**0.4, 0.9, 1.1), 0.7, 1.5))
        draft = collapse_short_edges(split(draft, draft.lengths > LONG * length), length, random)
        draft = flip_to_delaunay(draft, length, random)
        if round_ >= halvings - 1:
            draft = relax(draft, onto_surface, onto_creases)
    # A regular mesh has all its edges long or none, and so may have stopped well short.
    if (missing := vertex_count - draft.vertex_count) > vertex_count / 10:
        longest = np.argsort(-draft.lengths * random.uniform(1, 1.1, len(draft.lengths)))[:missing]
        is_free = ~draft.on_junction[draft.table.ends].all(axis=1)
        draft = split(draft, np.isin(np.arange(len(draft.lengths)), longest) & is_free)
        length *= math.sqrt(1 - missing / vertex_count)
    for _ in range(POLISHING_ROUNDS):
        draft = collapse_short_edges(draft, length / 2, random)
        draft = flip_to_delaunay(relax(draft, onto_surface, onto_creases), length, random)

    result = Mesh(draft.vertices * unit + centre, draft.faces)
    _warn_if_unfaithful(mesh, result, vertex_count)
    return result


def _warn_if_unfaithful(original: Mesh, result: Mesh, vertex_count: int) -> None:
    change = result.area / original.area - 1
    if abs(change) > TOLERATED_AREA_CHANGE:
        warn(
            f"Remeshing changed the area by {change:+.1%}: the surface has detail that "
            f"{vertex_count:,} vertices cannot hold. Ask for more."
        )
    if abs(result.vertex_count / vertex_count - 1) > TOLERATED_COUNT_CHANGE:
        warn(
            f"Remeshing gave {result.vertex_count:,} vertices, not {vertex_count:,}, to keep the "
            "surface's parts, holes and creases. Ask for more to get well-shaped faces."
        )
