"""The user's predictor works on copies, so nothing that it is handed can change a score."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from curvbench.baselines.predictor import Predictor
from curvbench.core.arrays import Floats
from curvbench.datasets.inputs import Inputs, Problem
from curvbench.datasets.samples import Samples
from curvbench.datasets.shapes import Domain, Shapes


def copied(problem: Problem, copy: Callable[[Domain], Domain] = Domain.copy) -> Problem:
    shapes = problem.domains
    copies = Shapes(shapes.vertex_counts.copy(), lambda shape: copy(shapes[shape]))
    return replace(problem, domains=copies, targets=list(problem.targets))


class Guarded(Predictor):
    """A shape keeps its one copy, so what the predictor does to it, or keys by it, lasts."""

    def __init__(self, inner: Predictor) -> None:
        self.inner, self.has_read = inner, False  # any training sample
        self._copies: WeakValueDictionary[str, Domain] = WeakValueDictionary()

    def fit(self, problem: Problem, train: Samples) -> None:
        self._problem = problem = copied(problem, self._copy)
        stored = train.read

        def read(*what: Any) -> Sequence[Floats]:
            self.has_read = True
            return stored(*what)

        own = deepcopy((train.header, train.trajectories, train.shape_index))
        train = replace(train, header=own[0], trajectories=own[1], shape_index=own[2])
        self.inner.fit(problem, replace(train, domains=problem.domains, read=read))

    def predict(self, inputs: Inputs) -> Floats:
        self._latest = domain = self._copy(inputs.domain)
        names = {"targets": list(inputs.targets), "vectors": list(inputs.vectors)}
        return self.inner.predict(replace(inputs, domain=domain, **names))  # type: ignore[arg-type]

    def save_to(self, path: Path) -> None:
        self.inner.save_to(path)

    def load_from(self, path: Path, problem: Problem) -> None:
        self._problem = copied(problem, self._copy)
        self.inner.load_from(path, self._problem)

    @property
    def parameter_count(self) -> int:
        return self.inner.parameter_count

    def _copy(self, domain: Domain) -> Domain:
        return self._copies.get(domain.fingerprint) or self._copies.setdefault(
            domain.fingerprint, domain.copy()
        )
