from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from curvbench.baselines.predictor import Predictor
from curvbench.core.arrays import Floats
from curvbench.core.limits import require_count, require_memory, require_positive
from curvbench.datasets.inputs import Inputs, Problem
from curvbench.datasets.samples import Samples
from curvbench.manifolds.mesh import Mesh

RIDGES = (1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2)
BATCH_VALUES = 2**20  # samples times vertices


class Linear(Predictor):
    """Least squares at each vertex, from every input within two edges of it to its change.

    With `rings=0` it is the best pointwise linear fit. If `centred`, the ridge leaves the constant
    alone, so that no offset matters. The named tasks, whose scores are frozen, do without.
    """

    needs = ("mesh", "fixed-mesh")

    def __init__(self, *, rings: int = 2, ridge: float = 1e-8, centred: bool = False) -> None:
        require_count("linear's rings", rings, 0, 10)
        require_positive("linear's ridge", ridge)
        self.rings, self.ridge, self.centred = rings, ridge, centred

    @classmethod
    def candidates(cls, problem: Problem) -> Sequence[Mapping[str, Any]]:
        return [
            {"ridge": ridge, **({} if problem.is_task else {"centred": True})} for ridge in RIDGES
        ]

    def fit(self, problem: Problem, train: Samples) -> None:
        mesh = problem.domains[0].mesh
        first = train.batch(0)
        channels = first.inputs.channels().shape[-1]
        # Measured from one sample, a large offset costs no digits.
        self._origin = first.inputs.channels() * self.centred
        self._rest = (first.truth - first.inputs.extrapolated) * self.centred
        # Row v of the pattern picks v's features from (vertex, channel), and then the constant.
        near = sparse.kron(_neighbourhoods(mesh, self.rings), np.ones((1, channels)), format="csr")
        pattern = sparse.hstack([near, np.ones((mesh.vertex_count, 1))], format="csr")
        require_memory(
            "linear", 8.0 * (np.diff(pattern.indptr) ** 2.0).sum(), "Use a mesh of fewer vertices."
        )
        picks = np.split(pattern.indices, pattern.indptr[1:-1])
        grams = [np.zeros((len(pick), len(pick))) for pick in picks]
        moments = [np.zeros((len(pick), first.truth.shape[-1])) for pick in picks]
        for batch in train.batches(max(BATCH_VALUES // mesh.vertex_count, 16)):
            features = self._features(batch.inputs)
            change = batch.truth - batch.inputs.extrapolated - self._rest
            for vertex, pick in enumerate(picks):
                local = features[pick]
                if batch.known is not None:
                    local = local * batch.known[:, vertex].all(axis=1)
                grams[vertex] += local @ local.T
                moments[vertex] += local @ change[:, vertex]
        weights = np.concatenate([self._solve(*pair) for pair in zip(grams, moments, strict=True)])
        self._stencils = [
            sparse.csr_array((column, pattern.indices, pattern.indptr), shape=pattern.shape)
            for column in weights.T
        ]

    def predict(self, inputs: Inputs) -> Floats:
        features = self._features(inputs)
        change = np.stack([(stencil @ features).T for stencil in self._stencils], axis=-1)
        return inputs.extrapolated + self._rest + change

    @property
    def parameter_count(self) -> int:
        return sum(int(np.count_nonzero(stencil.data)) for stencil in self._stencils)

    def _features(self, inputs: Inputs) -> Floats:
        """(vertex · channel + 1, sample)"""
        channels = inputs.channels() - self._origin
        return np.vstack([channels.reshape(len(inputs), -1).T, np.ones(len(inputs))])

    def _solve(self, gram: Floats, moment: Floats) -> Floats:
        """The ridge is relative to each feature's own size, so that units do not matter."""
        sizes = np.diag(gram) - self.centred * gram[-1] ** 2 / max(gram[-1, -1], 1)
        penalties = np.where(sizes > 0, self.ridge * sizes, 1)
        penalties[-1] *= not (self.centred and gram[-1, -1])  # A vertex may always be masked.
        return np.linalg.solve(gram + np.diag(penalties), moment)


def _neighbourhoods(mesh: Mesh, rings: int) -> sparse.csr_array:
    reach = sparse.eye_array(mesh.vertex_count, format="csr")
    for _ in range(rings):
        reach = reach + reach @ mesh.adjacency
    return reach
