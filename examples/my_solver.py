"""curvbench evaluate --model examples/my_solver.py:DampedSource --task sphere/heat"""

from curvbench import Predictor


class DampedSource(Predictor):
    """uᵗ⁺¹ = uᵗ + share · Δt · fᵗ, with the share chosen on validation data."""

    def __init__(self, share):
        self.share = share

    @classmethod
    def candidates(cls, problem):
        return [{"share": share} for share in (0.25, 0.5, 1.0)]

    def fit(self, problem, train):
        self.dt = problem.dt

    def predict(self, inputs):  # Fields are (sample, frame, vertex).
        return inputs.current + self.share * self.dt * inputs.fields["f"][:, -1, :, None]
