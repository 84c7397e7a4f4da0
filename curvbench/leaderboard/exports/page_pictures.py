"""Surfaces, and the stills and films on them, packed small for the page."""

from base64 import b64encode
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.text import printable
from curvbench.evaluation.results.pictures import Scene, unpack
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.rows import Row

PICTURE_BYTES = 3_000_000  # in all, before base64

Data = dict[str, Any]


def pictures(contents: Contents) -> tuple[Data, dict[Row, Data]]:
    """As many as there is room for: the user's first, then the references, then the best."""
    wanted = [(table, row) for table in contents.tables for row in table.rows if row.rank]
    wanted.sort(key=lambda entry: (not entry[1].is_yours, not entry[1].is_reference, entry[1].rank))
    films, room = contents.archive.films, PICTURE_BYTES
    scenes: Data = {}
    pictured = {}
    for table, row in wanted:
        scene = contents.archive.scenes.get(name := table.fingerprint)
        runs = sorted((x for x in row.runs if x.picture), key=lambda run: run.stem not in films)
        if scene is None or not runs or not (still := runs[0].picture):
            continue
        film = films.get(runs[0].stem)
        error = film.frames if film else unpack(still)
        size = error.size + (name not in scenes) * (7 * len(scene.vertices) + 2 * scene.faces.size)
        size += error.size * bool(film and "film" not in scenes.get(name, {}))
        if size > room or error.shape[-1:] != scene.truth.shape:
            continue
        room -= size
        field = printable(film.field if film else str(still.get("field", "")))
        pictured[row] = {"error": _errors(error), "seed": runs[0].seed, "field": field}
        if name not in scenes:
            scenes[name] = _scene(scene)
        if film:
            pictured[row]["frames"] = len(error)
            scenes[name].setdefault("film", _values(films[name].frames))
    return scenes, pictured


def _scene(scene: Scene) -> Data:
    """Centred, and scaled to the unit ball."""
    vertices = scene.vertices.astype(float)
    vertices -= (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    vertices /= np.linalg.norm(vertices, axis=1).max() or 1
    is_large = len(vertices) > 2**16
    return {
        "vertices": _encoded(np.rint(32767 * vertices).astype("<i2")),
        "faces": _encoded(scene.faces.astype("<u4" if is_large else "<u2")),
        "indexBytes": 4 if is_large else 2,
        "flat": not vertices[:, 2].any(),
        "truth": _values(scene.truth),
    }


def _values(truth: Floats) -> Data:
    return _field(truth, truth.min(), truth.max())


def _errors(error: Floats) -> Data:
    peak = np.abs(error).max()
    return _field(error, -peak, peak)


def _field(values: Floats, low: float, high: float) -> Data:
    """A byte a vertex, frame after frame."""
    low, high = float(low), float(high)
    middle, reach = low / 2 + high / 2, high / 2 - low / 2  # Halves cannot overflow.
    levels = 127 + 127 * ((values.astype(float) - middle) / (reach or 1)).clip(-1, 1)
    return {"low": low, "high": high, "levels": _encoded(np.rint(levels).astype("u1"))}


def _encoded(array: np.ndarray) -> str:
    return b64encode(array.tobytes()).decode()
