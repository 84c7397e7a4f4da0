from curvbench.baselines.predictor import Predictor
from curvbench.core.arrays import Floats
from curvbench.datasets.samples import Inputs


class Persistence(Predictor):
    """uᵗ⁺¹ = uᵗ: nothing changes. It scores 100 in the paper's metrics."""

    def predict(self, inputs: Inputs) -> Floats:
        return inputs.current
