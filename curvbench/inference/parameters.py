"""The numbers that a prediction of a user's own problem is given: parameters, points and t."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.fields import Field
from curvbench.inference.domains import InferenceDomain
from curvbench.inference.values import constant, frames_of
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.remeshing.projection import Projector
from curvbench.pdes.language.calculus import coordinates
from curvbench.pdes.language.formula import TIME
from curvbench.pdes.problem import BoundaryValueProblem

OFF_SURFACE = 0.05  # times √area
BULGE = 0.25  # of a curved surface over its flat faces, at most, in the mesh's spacings


def parameters_of(
    problem: BoundaryValueProblem,
    names: list[str],
    given: Mapping[str, Any],
    place: InferenceDomain,
) -> dict[str, float]:
    if missing := [name for name in dict.fromkeys(names) if name not in given]:
        spans = (f"{n}, from {problem.ranges[n][0]:g} to {problem.ranges[n][1]:g}" for n in missing)
        raise CurvbenchError(
            f"Give a value for each parameter that was varied: {'; '.join(spans)}. Write "
            f"--param {missing[0]}=VALUE, or {missing[0]}=… in `rollout`."
        )
    times = np.arange(2.0)  # Two frames show a formula that moves.
    return {
        name: float(constant(name, frames_of(Field(name, "number"), given[name], place, times)))
        for name in names
    }


def sites_of(
    problem: BoundaryValueProblem, given: Mapping[str, Any], mesh: Mesh
) -> tuple[dict[str, float], dict[str, Any]]:
    """Each point's coordinates, on the surface, and the rest of what is given.

    A trajectory holds a point as its three coordinates, and under its own name the distance.
    """
    found, rest, unit = dict[str, float](), dict(given), mesh.area**0.5
    for name in problem.points:
        parts, whole = [rest.pop(x, None) for x in coordinates(name)], rest.pop(name, "")
        parts = whole if any(x is None for x in parts) else parts
        try:
            point = np.array(
                parts.strip("() ").split(",") if isinstance(parts, str) else parts, float
            )
            point = np.asarray_chkfinite(point.reshape(1, 3))
        except (TypeError, ValueError):
            raise CurvbenchError(
                f"Give the point {name} by its coordinates: --param {name}=X,Y,Z, or "
                f"{name}=(x, y, z) in `rollout`."
            ) from None
        centre = mesh.vertices.mean(axis=0)
        onto = Projector((mesh.vertices[mesh.faces] - centre) / unit)
        foot = onto((point - centre) / unit) * unit + centre
        if (gap := np.linalg.norm(foot - point)) > OFF_SURFACE * unit:
            raise CurvbenchError(f"The point {name} is {gap:.3g} away from the surface.")
        site = point if gap < BULGE * mesh.spacing else foot
        found |= zip(coordinates(name), site[0].tolist(), strict=True)
    return found, rest


def clock_of(given: Any, place: InferenceDomain, times: Floats) -> Floats:
    """The formulas' t in each frame. One number is the time of the first."""
    frames = frames_of(Field(TIME, "number", True), given, place, times)
    clock = frames[0] + times
    if np.ptp(frames) and not np.allclose(frames[: len(times)], clock[: len(frames)], rtol=1e-5):
        raise CurvbenchError(f"t must advance by {times[1]:g} a frame. Give only its first value.")
    return clock
