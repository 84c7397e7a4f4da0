"""A user's own problem supplies what follows from its parameters: fields and fixed values."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError, Flaw, heed, lookup
from curvbench.datasets.fields import Field
from curvbench.datasets.reader import Dataset
from curvbench.evaluation.surrogate.places import Place
from curvbench.evaluation.surrogate.values import constant, frames_of
from curvbench.generators.problems.refining import first_level
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.rims import Rims
from curvbench.pdes.language.calculus import components
from curvbench.pdes.language.formula import TIME, Formula
from curvbench.pdes.language.regions import rims_of
from curvbench.pdes.problem import BoundaryValueProblem
from curvbench.solvers.discrete import Discrete, Forcing
from curvbench.solvers.evolution import Evolution, Stepping, at_vertices, started
from curvbench.solvers.spaces.grid import Grid
from curvbench.symbolic.formulas import plain_name

ROUNDING = 1e-4  # of a field, whose parameters may have been stored in single precision


def posed_frames(
    dataset: Dataset, given: Mapping[str, Any], place: Place, times: Floats
) -> tuple[Place, dict[str, Floats], Floats]:
    """The place with the problem's own fixed vertices, every field's frames, and their t."""
    problem, mesh, kinds = dataset.problem.posed, place.domain.mesh, dataset.fields
    assert problem is not None
    given = {plain_name(name): value for name, value in given.items()}
    starts = {x: problem.starts[row] for x, row in problem.state.items() if row in problem.starts}
    at_start = {x: [n for n in start.names if n in problem.drawn] for x, start in starts.items()}
    for name in given:
        lookup(
            "input", name, dict.fromkeys([*kinds, *(n for own in at_start.values() for n in own)])
        )
    wanted = [n for x, own in at_start.items() for n in own if n in given or x not in given]
    wanted = [name for name in (*problem.numbers, *wanted) if name != TIME]
    known = problem.constants | _parameters(problem, wanted, given, place)
    clock = _clock(given.get(TIME, 0), place, times)
    frames = {name: np.atleast_1d(known.get(name, clock)) for name in problem.numbers}
    formulas = problem.givens | {name: [start] for name, start in starts.items()}
    for name in dict.fromkeys([*formulas, *problem.sources.values(), *problem.state]):
        span = clock[:1] if name in problem.state and not problem.is_manufactured else clock
        if name in given:
            frames[name] = frames_of(kinds[name], given[name], place, span, known)
        elif name in formulas and not (problem.is_steady and name in problem.state):
            earlier = {x: values[0, :, None] for x, values in frames.items() if values.ndim == 2}
            frames[name] = _stated(name, formulas[name], mesh, {**earlier, **known, TIME: span})
        elif name in kinds.keys() & dataset.header.inputs and problem.is_manufactured:
            raise CurvbenchError(f"This model takes {name}. Give it: --input {name}=VALUE.")
        else:
            frames[name] = np.zeros((1, mesh.vertex_count))
    heed(_other_changes(problem, frames, given, mesh, {**known, TIME: clock}))
    if problem.is_manufactured:
        return place, frames, clock
    heed(_renumbered_rims(problem, mesh, dataset.domains[0].mesh))
    is_held, frames = _conditioned(problem, frames, given, mesh, clock)
    return replace(place, domain=replace(place.domain, dirichlet=is_held)), frames, clock


def _stated(name: str, parts: list[Formula], mesh: Mesh, numbers: Mapping[str, Any]) -> Floats:
    for formula in (x for x in parts if x.wavelengths):
        has_flag = name in ("u", "f", "a") and formula.option != "--given"
        option = f"{formula.option} " if has_flag else f"--input {name}="
        raise CurvbenchError(
            f"In training, {name} was drawn at random, by {formula}. Give the one to predict from: "
            f"{option}VALUE, or {name}=… in `rollout`."
        )
    v = np.stack(np.broadcast_arrays(*(x(mesh.vertices, numbers).T for x in parts)), axis=-1)
    n = mesh.vertex_normals
    return v - n * (v * n).sum(axis=-1, keepdims=True) if parts[1:] else v[..., 0]


def _conditioned(
    problem: BoundaryValueProblem,
    frames: dict[str, Floats],
    given: Mapping[str, Any],
    mesh: Mesh,
    clock: Floats,
) -> tuple[np.ndarray, dict[str, Floats]]:
    """With the fixed values, and with the fields that have no time derivative solved for."""
    orders = {} if problem.is_steady else problem.system.orders
    solved = [name for name, k in orders.items() if not k and name not in given]
    grid = Grid(mesh, first_level(mesh) * bool(solved), curved=problem.is_symbolic)
    static = {
        row: grid.interpolation @ values[:, None]
        for name, parts in problem.givens.items()
        for row, values in zip(
            components(name) if parts[1:] else [name], np.atleast_2d(frames[name][0].T), strict=True
        )
    }
    numbers = {name: frames[name][:1] for name in problem.numbers} | {TIME: clock[:1]}
    discrete = Discrete(problem, grid, Forcing(numbers, static))
    if solved:
        start = {row: grid.interpolation @ frames[x][:1].T for x, row in problem.state.items()}
        (evolution := Evolution(discrete, start, 1.0, Stepping(1e-4))).rate()
        frames |= {x: at_vertices(discrete, evolution.state)[x] for x in solved}
    held, is_held = [], discrete.conditions.is_prescribed
    for time in clock - clock[0]:
        discrete.at(time)
        discrete.require_agreement()
        held.append(at_vertices(discrete, started(discrete, {})))
    for name in problem.state:
        stated, first = np.vstack([one[name] for one in held]), int(not problem.is_steady)
        if len(frames[name]) == first or name not in given:
            frames[name] = np.r_[frames[name][:first], stated[first:]]
        else:
            heed(_departure(name, frames[name][first:, is_held], stated[first:, is_held], problem))
    return is_held, frames


def _departure(
    name: str, given: Floats, stated: Floats, problem: BoundaryValueProblem
) -> Iterator[Flaw]:
    gap = np.abs(given[: len(stated)] - stated[: len(given)]).max(initial=0)
    if gap > ROUNDING * np.abs(stated).max(initial=0):
        remedy = "Leave out" if problem.is_steady else "Give only the first frame of"
        yield Flaw(
            f"The given {name} replaces the values of --fixed, from which it differs by up to "
            f"{gap:.4g}. {remedy} {name} if that is not meant."
        )


def _other_changes(
    problem: BoundaryValueProblem,
    frames: Mapping[str, Floats],
    given: Mapping[str, Any],
    mesh: Mesh,
    numbers: Mapping[str, Any],
) -> Iterator[Flaw]:
    for name, (formula, *others) in problem.givens.items():
        if name in given and formula.moves and not others:
            stated, own = formula(mesh.vertices, numbers).T[:-1], frames[name]
            extra = own[np.arange(len(stated)).clip(max=len(own) - 1)] - stated
            if np.ptp(extra, axis=0).max() > ROUNDING * np.abs(own).max():
                yield Flaw(
                    f"The given {name} changes in time otherwise than {formula} does. A model "
                    f"reads {name} only at the start of each frame, and takes it to change as that "
                    "formula does until the next, so long frames can be far off. Pose the problem "
                    "with this formula."
                )


def _renumbered_rims(problem: BoundaryValueProblem, mesh: Mesh, home: Mesh) -> Iterator[Flaw]:
    """Rims are numbered by position, so a variant of the part may have them in another order."""
    if not problem.rims or mesh is home:
        return
    here, there = _outlines(mesh), _outlines(home)
    for number in problem.rims:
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
    problem: BoundaryValueProblem, names: list[str], given: Mapping[str, Any], place: Place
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
