"""Keeps a problem's records, from the solver's own steps."""

from functools import lru_cache

import numpy as np
from sympy import S

from curvbench.core.arrays import Floats
from curvbench.pdes.language.calculus import ZERO, symbol
from curvbench.pdes.language.records import INTEGRAL, TIMES
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.kernels.compiled import Compiled, Known, evaluate
from curvbench.solvers.kernels.forms import weak_form
from curvbench.solvers.kernels.integrands import WeakForms
from curvbench.solvers.linalg.simd import WIDTH, in_lanes
from curvbench.solvers.scene import Scene


class History:
    """The records over time, from what is known at the vertices (vertex, lane) at each step.

    Where a condition never holds, `first` is the final time, and `last` is zero.
    """

    def __init__(self, scene: Scene, known: Known) -> None:
        problem, self._time = scene.problem, 0.0
        self._records = [one for one in problem.records if one.kind != INTEGRAL]
        self._shape = scene.shape.mesh.vertex_count, WIDTH
        # The nodes hold a start that jumps only as means.
        rows = (row for row, x in problem.starts.items() if x.jumps and not x.wavelengths)
        stated = {symbol(row): in_lanes(scene.vertices[row]) for row in rows}
        self._earlier = self._values({**known, **stated})
        starts = {"first": lambda x: np.where(x > 0, 0, np.inf), "last": np.zeros_like}
        pairs = zip(self._records, self._earlier, strict=True)
        self._kept = [starts.get(one.kind, np.copy)(values) for one, values in pairs]  # type: ignore[operator]

    def add(self, step: float, known: Known) -> None:
        values = self._values(known)
        for one, kept, before, now in zip(
            self._records, self._kept, self._earlier, values, strict=True
        ):
            if one.kind not in TIMES:
                (np.maximum if one.kind == "max" else np.minimum)(kept, now, out=kept)
                continue
            holds = now > 0
            crosses = np.flatnonzero(
                holds & (kept == np.inf) if one.kind == "first" else ~holds & (before > 0)
            )
            before, now = before.take(crosses), now.take(crosses)
            kept.put(crosses, self._time + step * before / (before - now))
            if one.kind == "last":
                kept[holds] = self._time + step
        self._earlier, self._time = values, self._time + step

    def found(self, samples: int) -> dict[str, Floats]:
        """Each (sample, vertex)."""
        kept = (np.where(np.isinf(x), self._time, x) for x in self._kept)
        return {one.name: x.T[:samples] for one, x in zip(self._records, kept, strict=True)}

    def _values(self, known: Known) -> list[Floats]:
        found = evaluate([one.expression for one in self._records], known)
        return [x + np.zeros(self._shape) for x in found]


class Recorder:
    """Every record of a problem on a grid."""

    def __init__(self, discrete: Discrete, state: Floats) -> None:
        self.discrete, scene = discrete, discrete.forcing.scene
        is_wanted = any(one.kind != INTEGRAL for one in discrete.problem.records)
        self._history = History(scene, self._known(state)) if scene and is_wanted else None

    def __call__(self, step: float, state: Floats) -> None:
        if self._history:
            self._history.add(step, self._known(state))

    def found(self, state: Floats) -> dict[str, Floats]:
        """Each (sample, vertex), or (sample,)."""
        discrete, samples = self.discrete, self.discrete.forcing.samples
        found = self._history.found(samples) if self._history else {}
        if names := [one.name for one in discrete.problem.records if one.kind == INTEGRAL]:
            sums = discrete.zeros(len(names))
            _integrals(discrete.compiled).add_to(sums, *discrete.in_cells(state))
            found |= zip(names, sums.sum(axis=1, dtype=float)[:, :samples], strict=True)
        return found

    def _known(self, state: Floats) -> Known:
        return self.discrete.known_at(state, self.discrete.grid.nodes.of_vertices)


@lru_cache(16)
def _integrals(compiled: Compiled) -> WeakForms:
    terms = (one.expression for one in compiled.problem.records if one.kind == INTEGRAL)
    return WeakForms([weak_form(S.One * x, ZERO, compiled.rows) for x in terms], *compiled.names)
