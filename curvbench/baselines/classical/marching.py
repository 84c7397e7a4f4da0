"""A solver as a predictor."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from curvbench.baselines.predictor import Predictor
from curvbench.core.arrays import Floats
from curvbench.datasets.inputs import Inputs, Problem, as_channels
from curvbench.datasets.shapes import Domain
from curvbench.pdes.physics import Fields

KEPT_NODES = 300_000  # over the shapes that stay prepared


class Solver(Protocol):
    """On one shape. `Simulation` describes the methods."""

    def lift(self, fields: Fields) -> Any: ...
    def advance(self, state: Any) -> Any: ...
    def sample(self, state: Any) -> dict[str, Floats]: ...


class Marching(Predictor):
    """Handed back its own last prediction, it goes on from its finer state, as any solver would."""

    _last: tuple[Domain, Floats, Any] | None = None

    def solve_by(self, prepare: Callable[[Domain], Solver], problem: Problem, splits: int) -> None:
        """`splits` says about how large a prepared shape is."""
        nodes = problem.domains.most_vertices * 4**splits
        self._prepared = lru_cache(max(KEPT_NODES // nodes, 2))(prepare)

    def predict(self, inputs: Inputs) -> Floats:
        solver, last, self._last = self._prepared(inputs.domain), self._last, None
        if last and last[0] is inputs.domain and np.array_equal(last[1], inputs.current):
            state = last[2]
        else:
            state = solver.lift(latest_frame(inputs))
        prediction = as_targets(solver.sample(state := solver.advance(state)), inputs)
        if inputs.order:
            self._last = inputs.domain, prediction.copy(), state
        return prediction


def latest_frame(inputs: Inputs) -> Fields:
    return {name: values[:, -1] for name, values in inputs.fields.items()}


def as_targets(fields: Fields, inputs: Inputs) -> Floats:
    return np.concatenate([as_channels(fields[name]) for name in inputs.targets], axis=-1)
