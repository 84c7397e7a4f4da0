from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from curvbench.baselines.predictor import Predictor
from curvbench.core.arrays import Floats
from curvbench.datasets.inputs import Inputs, Problem
from curvbench.datasets.samples import Samples


class Persistence(Predictor):
    """uᵗ⁺¹ = uᵗ: nothing changes. It scores 100 in the paper's metrics.

    A steady problem has no uᵗ, so it predicts zero; under `field_l2`, each scalar's training mean.
    """

    rest: Floats | float = 0.0

    def fit(self, problem: Problem, train: Samples) -> None:
        if train.header.rules.is_unit_free and not train.header.order:
            means, counts = [], 0
            for batch in train.batches(train.batch_size):
                means.append((batch.truth - batch.variation).mean(axis=1))
                # What is masked in the whole of a sample is zero there.
                counts += len(means[-1]) if batch.known is None else batch.known.any(1).sum(0)
            self.rest = np.concatenate(means).sum(axis=0) / np.maximum(counts, 1)

    def save_to(self, path: Path) -> None:
        save_file({"rest": np.atleast_1d(self.rest)}, path)

    def load_from(self, path: Path, problem: Problem) -> None:
        self.rest = load_file(path)["rest"]

    def predict(self, inputs: Inputs) -> Floats:
        return inputs.current + self.rest
