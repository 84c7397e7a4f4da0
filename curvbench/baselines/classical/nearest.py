from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.spatial import KDTree

from curvbench.baselines.predictor import Predictor
from curvbench.core.arrays import Floats
from curvbench.core.limits import require_count, require_positive
from curvbench.datasets.inputs import Inputs, Problem
from curvbench.datasets.samples import Samples

MOST_ROWS = 200_000  # of the training vertices. Of more, it keeps a random choice.
AT_ONCE = 50_000  # vertices that are looked up
SLACK = 0.5  # A neighbour may be so much further away than the true one, which is far faster.


class Nearest(Predictor):
    """The mean answer of the nearest training vertices, by position, normal and inputs.

    Each of the three has a spread of one, times its weight.
    """

    def __init__(self, *, neighbours: int = 8, normal: float = 0.3, inputs: float = 1.0) -> None:
        require_count("nearest's neighbours", neighbours, 1, 1000)
        require_positive("nearest's normal", normal)
        require_positive("nearest's inputs", inputs)
        self.neighbours, self.normal, self.inputs = neighbours, normal, inputs

    @classmethod
    def candidates(cls, problem: Problem) -> Sequence[Mapping[str, Any]]:
        return [
            {"neighbours": k, "normal": normal, "inputs": inputs}
            for k, normal, inputs in product((2, 8, 32), (0.1, 0.5, 2.5), (0.03, 0.3, 1.0, 3.0))
        ]

    def fit(self, problem: Problem, train: Samples) -> None:
        self._learn(*_table(train))

    def save_to(self, path: Path) -> None:
        save_file({"features": self._features, "answers": self._answers}, path)

    def load_from(self, path: Path, problem: Problem) -> None:
        self._learn(**load_file(path))

    def predict(self, inputs: Inputs) -> Floats:
        asked = _features(inputs).reshape(-1, len(self._weights)) * self._weights
        count, found = min(self.neighbours, len(self._answers)), []
        for some in np.split(asked, range(AT_ONCE, len(asked), AT_ONCE)):
            near = self._tree.query(some, [*range(1, count + 1)], SLACK)[1]
            found.append(np.ma.masked_invalid(self._answers[near]).mean(axis=1).filled(np.nan))
        change = np.concatenate(found).reshape(inputs.boundary.shape)
        return inputs.extrapolated + np.where(np.isnan(change), self._usual, change)

    def _learn(self, features: Floats, answers: Floats) -> None:
        variances = features.var(axis=0)
        varies = variances[6:] > (1e-12 * features[:, 6:].mean(axis=0)) ** 2
        scales = np.sqrt(np.where(varies, variances[6:] * varies.sum(), np.inf))
        position = (variances[:3].sum() or 1) ** -0.5
        self._weights = np.r_[[position] * 3, [self.normal] * 3, self.inputs / scales]
        self._features, self._answers, self._usual = features, answers, np.nanmean(answers, axis=0)
        self._tree = KDTree(features * self._weights, balanced_tree=False)


def _features(inputs: Inputs) -> Floats:
    """(sample, vertex, feature)."""
    own = np.c_[inputs.domain.mesh.vertices, inputs.domain.vertex_normals]
    fields = inputs.side_by_side(inputs.columns)
    return np.concatenate([np.broadcast_to(own, (len(inputs), *own.shape)), fields], axis=-1)


@lru_cache(1)
def _table(train: Samples) -> tuple[Floats, Floats]:
    share, rng = MOST_ROWS / (train.vertex_counts.sum() * train.windows), np.random.default_rng(0)
    features, answers = [], []
    for batch in train.batches(train.batch_size):
        is_kept = rng.uniform(size=batch.truth.shape[:2]) < share
        change = batch.truth - batch.inputs.extrapolated
        answers.append(
            np.where(True if batch.known is None else batch.known, change, np.nan)[is_kept]
        )
        features.append(_features(batch.inputs)[is_kept])
    return np.concatenate(features), np.concatenate(answers)
