"""Collapse short edges, many at a time, keeping the topology, the creases and the corners."""

import numpy as np

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.manifolds.remeshing.draft import (
    FREE,
    ON_CREASE,
    Draft,
    is_sound_change,
    squared_sides,
)
from curvbench.manifolds.remeshing.steps import LONG

SHORT = 0.73  # In edge lengths, like the next.
NEGLIGIBLE = 0.13  # Creases and corners this close are merged, or they would force slivers.
MAX_ROUNDS = 200
FACES_PER_ROUND = 100_000, 2_000_000  # The least and most to test, which bounds the memory.


def collapse_short_edges(draft: Draft, length: float, random: np.random.Generator) -> Draft:
    for _ in range(MAX_ROUNDS):
        pairs, targets = _candidates(draft, length, random)
        allowed = _keeps_topology(draft, pairs) & _keeps_shape(draft, pairs, targets, length)
        pairs, targets = pairs[allowed], targets[allowed]
        if len(pairs) == 0:
            break
        apart = _far_apart(draft, pairs)
        draft = _collapse(draft, pairs[apart], targets[apart])
        if len(pairs) < draft.vertex_count / 500:  # The next round of remeshing takes the rest.
            break
    return draft


def _candidates(draft: Draft, length: float, random: np.random.Generator) -> tuple[Indices, Floats]:
    """Pairs (vertex to go, vertex to stay), roughly shortest first, and where each pair meets."""
    table, ranks, on_rim = draft.table, draft.ranks, draft.on_boundary
    edges = np.flatnonzero(draft.lengths < SHORT * length)
    standing = ranks + 3 * on_rim + 6 * draft.on_junction
    pairs = table.ends[edges]
    pairs = np.take_along_axis(pairs, standing[pairs].argsort(axis=1, kind="stable"), axis=1)
    going = pairs[:, 0]
    may_go = (
        (ranks[going] == FREE)
        | ((ranks[going] == ON_CREASE) & draft.is_crease[edges])
        | (draft.lengths[edges] < NEGLIGIBLE * length)
    )
    would_pinch = draft.on_junction[going] | (on_rim[going] & (table.face_counts[edges] == 2))
    edges, pairs = edges[may_go & ~would_pinch], pairs[may_go & ~would_pinch]

    pairs = pairs[
        np.argsort(draft.lengths[edges] * random.uniform(1, 2, len(edges)), kind="stable")
    ]
    work = np.diff(draft.incidence.indptr)[pairs].sum(axis=1).cumsum()
    pairs = pairs[work <= np.clip(2 * len(draft.faces), *FACES_PER_ROUND)]
    ends = draft.vertices[pairs]
    are_equals = standing[pairs[:, 0]] == standing[pairs[:, 1]]
    return pairs, np.where(are_equals[:, None], ends.mean(axis=1), ends[:, 1])


def _keeps_topology(draft: Draft, pairs: Indices) -> Mask:
    """The link condition: the ends share no neighbours but the tips of the edge's own faces."""
    going, staying = (draft.adjacency[end].astype(bool) for end in pairs.T)
    shared = (going * staying).sum(axis=1)
    face_counts = draft.table.face_counts[draft.table.find(*pairs.T)]
    neighbours_after = going.sum(axis=1) + staying.sum(axis=1) - shared - 2
    return (shared == face_counts) & (neighbours_after > face_counts)


def _keeps_shape(draft: Draft, pairs: Indices, targets: Floats, length: float) -> Mask:
    """No face around the edge turns over or gets a long side."""
    end, face = draft.incidence[pairs.ravel()].tocoo().coords
    pair, faces = end // 2, draft.faces[face]
    moves = (faces == pairs[pair, :1]) | (faces == pairs[pair, 1:])
    survives = moves.sum(axis=1) == 1
    pair, before, moves = pair[survives], draft.vertices[faces[survives]], moves[survives]
    after = np.where(moves[..., None], targets[pair, None], before)

    old, limit = squared_sides(before).max(axis=1), (LONG * length) ** 2
    # Sides that are long already may grow a little, since they are about to be split.
    stays_short = squared_sides(after).max(axis=1) <= np.where(old > limit, 1.23 * old, limit)
    is_urgent = draft.lengths[draft.table.find(*pairs.T)] < 3 * NEGLIGIBLE * length
    is_fine = (stays_short | is_urgent[pair]) & is_sound_change(before, after)
    return np.bincount(pair[~is_fine], minlength=len(pairs)) == 0


def _far_apart(draft: Draft, pairs: Indices) -> Mask:
    """Choose pairs, earlier ones first, so that no edge joins one to another."""
    adjacency = draft.adjacency
    chosen, waiting = np.zeros(len(pairs), bool), np.arange(len(pairs))
    for _ in range(4):
        claims = np.full(draft.vertex_count, len(pairs))
        np.minimum.at(claims, pairs[waiting], waiting[:, None])
        nearby_claims = np.minimum.reduceat(claims[adjacency.indices], adjacency.indptr[:-1])
        chosen[waiting[(nearby_claims[pairs[waiting]] >= waiting[:, None]).all(axis=1)]] = True
        is_blocked = adjacency @ np.bincount(pairs[chosen].ravel(), minlength=len(claims)) > 0
        waiting = waiting[~is_blocked[pairs[waiting]].any(axis=1)]
    return chosen


def _collapse(draft: Draft, pairs: Indices, targets: Floats) -> Draft:
    going, staying = pairs.T
    vertices, pinned = draft.vertices.copy(), draft.pinned.copy()
    vertices[staying] = targets
    pinned[staying] |= pinned[going]
    stays = np.ones(draft.vertex_count, bool)
    stays[going] = False
    numbers = stays.cumsum() - 1
    numbers[going] = numbers[staying]
    faces, creases = (
        rows[(rows != np.roll(rows, 1, axis=1)).all(axis=1)]
        for rows in (numbers[draft.faces], numbers[draft.creases])
    )
    return Draft(vertices[stays], faces, creases, pinned[stays])
