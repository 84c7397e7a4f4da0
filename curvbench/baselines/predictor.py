"""What the harness scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from curvbench.core.arrays import Floats
from curvbench.datasets.samples import Inputs, Problem, Samples


class Predictor(ABC):
    """Fitted on training samples, it then predicts the next frame in physical units.

    It is built as `cls(**settings)`. Where `candidates` offers several settings, the harness fits
    each and keeps the best on validation data. It sets the prescribed values of every prediction.
    """

    # Any of "points", "mesh", "orientation", "grid", "fixed-mesh" and "equation".
    needs: ClassVar[tuple[str, ...]] = ("points",)

    @classmethod
    def candidates(cls, problem: Problem) -> Sequence[Mapping[str, Any]]:
        return [{}]

    def fit(self, problem: Problem, train: Samples) -> None:  # noqa: B027 (it is optional)
        """`train.batches(size)` yields batches, each with `inputs` and `truth`."""

    @abstractmethod
    def predict(self, inputs: Inputs) -> Floats:
        """(sample, vertex, target)"""

    @property
    def parameter_count(self) -> int:
        return 0
