"""A posed problem's formulas supply what follows from its parameters: fields and fixed values."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError, Flaw, lookup
from curvbench.datasets.fields import Field
from curvbench.evaluation.surrogate.places import Place
from curvbench.evaluation.surrogate.values import constant, frames_of
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.rims import Rims
from curvbench.pdes.base import SOURCE
from curvbench.pdes.language.formula import TIME
from curvbench.pdes.language.regions import rims_of
from curvbench.pdes.posed import conditions
from curvbench.pdes.posed.problem import STATE, PosedProblem
from curvbench.symbolic.formulas import plain_name

ROUNDING = 1e-4  # of a field, whose parameters may have been stored in single precision


def posed_frames(
    problem: PosedProblem, given: Mapping[str, Any], place: Place, times: Floats
) -> tuple[Place, dict[str, Floats], Floats]:
    """The place with the problem's own fixed vertices, every field's frames, and their t."""
    given = {plain_name(name): value for name, value in given.items()}
    at_start = problem.fields[STATE].names if STATE in problem.fields else []
    for name in given:
        lookup("input", name, dict.fromkeys([STATE, *problem.fields, *problem.numbers, *at_start]))
    wanted = [*problem.numbers, *(name for name in at_start if name in given or STATE not in given)]
    numbers = _parameters(problem, [name for name in wanted if name != TIME], given, place)
    known = {name: low for name, (low, high) in problem.ranges.items() if low == high} | numbers
    numbers[TIME] = clock = _clock(given.get(TIME, 0), place, times)

    mesh = place.domain.mesh
    patches = conditions.place(problem.conditions, mesh, numbers)
    conditions.require_agreement(patches, mesh, numbers)
    is_held, held = problem.held(mesh, numbers)
    frames = {name: np.atleast_1d(numbers[name]) for name in problem.numbers}
    for name, formula in problem.fields.items():
        span = slice(1) if name == STATE else slice(None)
        if name in given:
            field = Field(name, moves=name == STATE or formula.moves)
            frames[name] = frames_of(field, given[name], place, clock[span], known)
        elif formula.wavelengths:
            raise CurvbenchError(
                f"In training, {name} was drawn at random, by {formula}. Give the one to predict "
                f"from: {formula.option} VALUE, or {name}=… in `rollout`."
            )
        else:
            frames[name] = formula(mesh.vertices, numbers | {TIME: clock[span]}).T
    if problem.is_steady:
        frames[STATE] = (
            frames_of(Field(STATE), given[STATE], place, times, known) if STATE in given else held.T
        )
    elif len(frames[STATE]) == 1:
        frames[STATE] = np.r_[frames[STATE], held.T[1:]]
    return replace(place, domain=replace(place.domain, dirichlet=is_held)), frames, clock


def departures(problem: PosedProblem, values: Mapping[str, Floats], mesh: Mesh) -> Iterator[Flaw]:
    """Where given fields replace a formula in a way that may not be meant, or be followed."""
    numbers = {name: values[name] for name in problem.numbers}
    is_held, held = problem.held(mesh, numbers)
    later = slice(0 if problem.is_steady else 1, None)
    given = np.atleast_2d(values[STATE])[later, is_held]
    stated = np.broadcast_to(held.T, np.atleast_2d(values[STATE]).shape)[later, is_held]
    if (gap := np.abs(given - stated).max(initial=0)) > ROUNDING * np.abs(held).max():
        remedy = "Leave out u" if problem.is_steady else "Give only the first frame of u"
        yield Flaw(
            f"The given u replaces the values of --fixed, from which it differs by up to "
            f"{gap:.4g}. {remedy} if that is not meant."
        )
    if (source := problem.fields.get(SOURCE)) and source.moves:
        extra = values[SOURCE] - source(mesh.vertices, numbers).T
        if np.ptp(extra[:-1], axis=0).max() > ROUNDING * np.abs(values[SOURCE]).max():
            yield Flaw(
                f"The given f changes in time otherwise than {source} does. A model reads f only "
                "at the start of each frame, and takes it to change as that formula does until "
                "the next, so long frames can be far off. Pose the problem with this source."
            )


def renumbered_rims(problem: PosedProblem, mesh: Mesh, home: Mesh) -> Iterator[Flaw]:
    """Rims are numbered by position, so a variant of the part may have them in another order."""
    named = {number for one in problem.conditions for number in one.region.rim_numbers}
    if not named or mesh is home:
        return
    here, there = _outlines(mesh), _outlines(home)
    for number in sorted(named):
        alike = 1 + np.linalg.norm(here - there[number - 1], axis=1).argmin()
        if alike != number:
            yield Flaw(
                f"The condition on rim {number} is applied to this mesh's rim {number}, but its "
                f"rim {alike} lies more like the one in training. {rims_of(Rims(mesh))} If that is "
                "not meant, pose the problem with regions in x, y and z."
            )


def _outlines(mesh: Mesh) -> Floats:
    """Each rim's centre, from that of the surface, and its radius if it were a circle."""
    rims, middle = Rims(mesh), np.average(mesh.vertices, axis=0, weights=mesh.vertex_areas)
    return np.c_[rims.centres - middle, rims.lengths / (2 * np.pi)]


def _parameters(
    problem: PosedProblem, names: list[str], given: Mapping[str, Any], place: Place
) -> dict[str, Any]:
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


def _clock(given: Any, place: Place, times: Floats) -> Floats:
    """The formulas' t in each frame. One number is the time of the first."""
    frames = frames_of(Field(TIME, "number", True), given, place, times)
    clock = frames[0] + times
    if np.ptp(frames) and not np.allclose(frames[: len(times)], clock[: len(frames)], rtol=1e-5):
        raise CurvbenchError(f"t must advance by {times[1]:g} a frame. Give only its first value.")
    return clock
