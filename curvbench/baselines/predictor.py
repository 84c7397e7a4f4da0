"""What the harness scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from curvbench.core.arrays import Floats
from curvbench.datasets.inputs import Inputs, Problem
from curvbench.datasets.samples import Samples


class Predictor(ABC):
    """The base class of a model that is not a torch network, such as a classical solver.

    It is built as `cls(**settings)`, fitted on the training samples, and then asked for next frames
    in physical units. Only `predict` must be defined. See docs/your-model.md.

    Attributes:
        needs: What the data must have, as a tuple of any of "points", "mesh", "orientation",
            "grid", "sphere", "fixed-mesh", "equation" and "physics". On other data, the run is not
            applicable.
    """

    needs: ClassVar[tuple[str, ...]] = ("points",)

    @classmethod
    def candidates(cls, problem: Problem) -> Sequence[Mapping[str, Any]]:
        """Offer settings to choose from. Each is fitted, and the best on validation data is scored.

        This is a class method. It is also given any of the user's `model_args` that it names.

        Args:
            problem: The `Problem`.

        Returns:
            A list of dictionaries of arguments for the constructor.
        """
        return [{}]

    def fit(self, problem: Problem, train: Samples) -> None:  # noqa: B027 (it is optional)
        """Learn from the training data, or prepare to solve. By default it does nothing.

        Args:
            problem: The `Problem`, with the equation, the time step and the shapes.
            train: The training `Samples`.
        """

    @abstractmethod
    def predict(self, inputs: Inputs) -> Floats:
        """Predict the next frame, or the solution of a steady problem.

        Args:
            inputs: The `Inputs` of some samples on one shape.

        Returns:
            An array (sample, vertex, channel) in physical units, with one channel for each scalar
            target and three for each vector. Prescribed values are set afterwards.
        """

    def save_to(self, path: Path) -> None:  # noqa: B027
        """Write what was fitted to `path`. Without this, a saved run is fitted again when used."""

    def load_from(self, path: Path, problem: Problem) -> None:  # noqa: B027
        """Read what `save_to` wrote to `path`, in place of `fit` on `problem`. Never unpickle."""

    @property
    def parameter_count(self) -> int:
        """The number of fitted parameters, for the leaderboard. It is 0 unless overridden."""
        return 0
