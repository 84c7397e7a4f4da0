"""What a problem with `--equation` supplies to a prediction: its formulas and its conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.datasets.reader import Dataset
from curvbench.evaluation.surrogate.places import Place
from curvbench.evaluation.surrogate.values import constant, frames_of, given_frames
from curvbench.generators.problems.accuracy import first_level
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes.language.calculus import components
from curvbench.pdes.language.formula import TIME, Formula
from curvbench.pdes.language.problem import SystemProblem
from curvbench.solvers.discrete import Discrete, Forcing
from curvbench.solvers.evolution import Evolution, at_vertices, started
from curvbench.solvers.spaces.grid import Grid

TOLERANCE = 1e-4


def system_frames(
    dataset: Dataset, given: Mapping[str, Any], place: Place, times: Floats
) -> tuple[Place, dict[str, Floats]]:
    """The place with the vertices that the conditions hold, and the frames of every field."""
    problem, mesh, fields = dataset.problem.system, place.domain.mesh, dataset.fields
    assert problem is not None
    numbers = problem.constants | {
        name: float(constant(name, frames_of(fields[name], given[name], place, times)))
        for name in {*problem.drawn} & {*given} & {*fields}
    }
    stated = _stated(problem, mesh, numbers, times) | ({TIME: times} if TIME in fields else {})
    if problem.is_manufactured:
        return place, given_frames(dataset, given, place, times, stated)
    solved = [name for name, k in problem.system.orders.items() if not k and name not in given]
    stated |= {name: np.zeros((1, mesh.vertex_count)) for name in solved}
    frames = given_frames(dataset, given, place, times, stated)
    is_solved = bool(solved) and not problem.is_steady
    if not (problem.conditions or is_solved):
        return place, frames
    grid = Grid(mesh, first_level(mesh) * is_solved, is_smoothed=problem.is_curved)
    start = {row: grid.interpolation @ frames[x][:1].T for x, row in problem.state.items()}
    discrete = Discrete(problem, grid, _first_forcing(problem, grid, frames))
    if is_solved:
        (evolution := Evolution(discrete, start, 1.0, TOLERANCE)).rate()
        frames |= {x: at_vertices(discrete, evolution.state)[x] for x in solved}
    domain = replace(place.domain, dirichlet=discrete.is_prescribed)
    return replace(place, domain=domain), frames | _imposed(discrete, frames, times)


def _stated(
    problem: SystemProblem, mesh: Mesh, numbers: Mapping[str, float], times: Floats
) -> dict[str, Floats]:
    """The given fields and the starts that are not random, and whose parameters are known."""

    def frames(formula: Formula, times: Sequence[float] | Floats) -> Floats:
        zero = np.zeros((mesh.vertex_count, 1))
        return np.hstack([formula(mesh.vertices, {**numbers, TIME: t}) + zero for t in times]).T

    def is_known(formula: Formula) -> bool:
        return not formula.wavelengths and {*formula.names} <= {*numbers, TIME}

    starts = {x: problem.starts.get(row) for x, row in problem.state.items()}
    stated = {x: frames(start, [0.0]) for x, start in starts.items() if start and is_known(start)}
    at_rest = {x for x, start in starts.items() if not (start or x in problem.system.orders)}
    stated |= {x: np.zeros((1, mesh.vertex_count)) for x in at_rest if not problem.is_manufactured}
    for name, parts in problem.givens.items():
        if all(map(is_known, parts)):
            v, n = np.stack([frames(x, times) for x in parts], axis=-1), mesh.vertex_normals
            stated[name] = v - n * (v * n).sum(axis=-1, keepdims=True) if parts[1:] else v[..., 0]
    return stated


def _first_forcing(problem: SystemProblem, grid: Grid, frames: Mapping[str, Floats]) -> Forcing:
    numbers = {TIME: np.zeros(1)} | {name: frames[name][:1] for name in problem.numbers}
    static = {
        row: grid.interpolation @ values[:, None]
        for name, parts in problem.givens.items()
        for row, values in zip(
            components(name) if parts[1:] else [name], np.atleast_2d(frames[name][0].T), strict=True
        )
    }
    return Forcing(numbers, static)


def _imposed(discrete: Discrete, frames: Mapping[str, Floats], times: Floats) -> dict[str, Floats]:
    """Every frame of each predicted field: its start, or else its prescribed values."""
    state, rows = discrete.problem.state, discrete.compiled.unknowns
    held = []
    for time in times:
        discrete.at(time)
        held.append(at_vertices(discrete, started(discrete, {})))
    is_free = discrete.is_free[:, discrete.grid.nodes.of_vertices]
    return {
        x: np.where(is_free[rows.index(row)], frames[x][0], np.vstack([one[x] for one in held]))
        for x, row in state.items()
    }
