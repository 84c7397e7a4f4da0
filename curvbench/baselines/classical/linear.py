from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file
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
        # Measured from one sample, a large offset costs no digits.
        self._origin = first.inputs.channels() * self.centred
        self._rest = (first.truth - first.inputs.extrapolated) * self.centred
        pattern = self._pattern(mesh)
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
        self._stencils = _stencils(pattern, weights.T)

    def save_to(self, path: Path) -> None:
        weights = np.array([stencil.data for stencil in self._stencils])
        arrays = {"origin": self._origin, "rest": self._rest, "weights": weights}
        save_file({name: np.ascontiguousarray(x) for name, x in arrays.items()}, path)

    def load_from(self, path: Path, problem: Problem) -> None:
        arrays = load_file(path)
        self._origin, self._rest = arrays["origin"], arrays["rest"]
        self._stencils = _stencils(self._pattern(problem.domains[0].mesh), arrays["weights"])

    def predict(self, inputs: Inputs) -> Floats:
        features = self._features(inputs)
        change = np.stack([(stencil @ features).T for stencil in self._stencils], axis=-1)
        return inputs.extrapolated + self._rest + change

    @property
    def parameter_count(self) -> int:
        return sum(int(np.count_nonzero(stencil.data)) for stencil in self._stencils)

    def _pattern(self, mesh: Mesh) -> sparse.csr_array:
        """Row v picks v's features from (vertex, channel), and then the constant."""
        channels = np.ones((1, self._origin.shape[-1]))
        near = sparse.kron(_neighbourhoods(mesh, self.rings), channels, format="csr")
        return sparse.hstack([near, np.ones((mesh.vertex_count, 1))], format="csr")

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


def _stencils(pattern: sparse.csr_array, weights: Floats) -> list[sparse.csr_array]:
    return [sparse.csr_array((x, pattern.indices, pattern.indptr), pattern.shape) for x in weights]


def _neighbourhoods(mesh: Mesh, rings: int) -> sparse.csr_array:
    reach = sparse.eye_array(mesh.vertex_count, format="csr")
    for _ in range(rings):
        reach = reach + reach @ mesh.adjacency
    return reach
