"""Keeps a problem's records, from the solver's own steps."""

from functools import lru_cache

import numpy as np
from sympy import S

from curvbench.core.arrays import Floats
from curvbench.pdes.language.calculus import ZERO, symbol
from curvbench.pdes.language.records import INTEGRAL, TIMES
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.kernels.compiled import Compiled, evaluate
from curvbench.solvers.kernels.forms import weak_form
from curvbench.solvers.kernels.integrands import WeakForms
from curvbench.solvers.linalg.simd import WIDTH, in_lanes


class Recorder:
    """Where a condition never holds, `first` is the final time, and `last` is zero."""

    def __init__(self, discrete: Discrete, state: Floats) -> None:
        self.discrete, records = discrete, discrete.problem.records
        self._records, self._time = [one for one in records if one.kind != INTEGRAL], 0.0
        self._earlier = self._values(state, **self._stated())
        starts = {"first": lambda x: np.where(x > 0, 0, np.inf), "last": np.zeros_like}
        pairs = zip(self._records, self._earlier, strict=True)
        self._kept = [starts.get(one.kind, np.copy)(values) for one, values in pairs]  # type: ignore[operator]

    def __call__(self, step: float, state: Floats) -> None:
        values = self._values(state)
        for one, kept, before, now in zip(
            self._records, self._kept, self._earlier, values, strict=True
        ):
            if one.kind not in TIMES:
                (np.maximum if one.kind == "max" else np.minimum)(kept, now, out=kept)
                continue
            crossing = self._time + step * before / np.where(before == now, 1, before - now)
            if one.kind == "first":
                np.copyto(kept, crossing, where=np.isinf(kept) & (now > 0))
            else:
                kept[:] = np.select([now > 0, before > 0], [self._time + step, crossing], kept)
        self._earlier, self._time = values, self._time + step

    def found(self, state: Floats) -> dict[str, Floats]:
        """Each (sample, vertex), or (sample,)."""
        discrete, samples = self.discrete, self.discrete.forcing.samples
        kept = (np.where(np.isinf(x), self._time, x) for x in self._kept)
        found = {one.name: x.T[:samples] for one, x in zip(self._records, kept, strict=True)}
        if names := [one.name for one in discrete.problem.records if one.kind == INTEGRAL]:
            sums = discrete.zeros(len(names))
            _integrals(discrete.compiled).add_to(sums, *discrete.in_cells(state))
            found |= zip(names, sums.sum(axis=1, dtype=float)[:, :samples], strict=True)
        return found

    def _stated(self) -> dict[str, Floats]:
        """The starts that jump, which the nodes hold only as means."""
        scene, starts = self.discrete.forcing.scene, self.discrete.problem.starts
        rows = (row for row, x in starts.items() if x.jumps and not x.wavelengths)
        return (
            {row: in_lanes(scene.vertices[row]) for row in rows} if scene and self._records else {}
        )

    def _values(self, state: Floats, /, **stated: Floats) -> list[Floats]:
        vertices = self.discrete.grid.nodes.of_vertices
        known = self.discrete.known_at(state, vertices) if self._records else {}
        known = {**known, **{symbol(row): values for row, values in stated.items()}}
        found = evaluate([one.expression for one in self._records], known) if known else []
        return [x + np.zeros((len(vertices), WIDTH)) for x in found]


@lru_cache(16)
def _integrals(compiled: Compiled) -> WeakForms:
    terms = (one.expression for one in compiled.problem.records if one.kind == INTEGRAL)
    return WeakForms([weak_form(S.One * x, ZERO, compiled.rows) for x in terms], *compiled.names)
