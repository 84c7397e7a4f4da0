"""A finished run, as a predictor again."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

from curvbench.baselines.predictor import Predictor
from curvbench.core.errors import CurvbenchError, warn
from curvbench.datasets.reader import Dataset
from curvbench.evaluation.fitting import fit_predictor
from curvbench.evaluation.registry import Model, find_model, registered_models
from curvbench.evaluation.results import Result


@dataclass(frozen=True)
class SavedRun:
    path: Path
    result: Result
    model: Model

    @classmethod
    def open(cls, path: str | PathLike[str], model: str | type | None = None) -> Self:
        """A result file may come from anyone, so code that it names runs only if `model` does."""
        result = Result.load(path)
        if result.status != "ok" or result.self_reported:
            raise CurvbenchError(f"{path} holds no model: the run failed, or was self-reported.")
        reference = result.settings.get("model")
        if model is None and reference not in registered_models():
            raise CurvbenchError(
                f"This run's model is the user's own, {reference!r}. Name it again with --model."
            )
        found = find_model(model or str(reference))
        if found.source_digest != result.settings.get("source"):
            warn(f"The code of {found.name} is not what it was when this run was made.")
        return cls(Path(path), result, found)

    def predictor(self, dataset: Dataset, device: str = "auto") -> Predictor:
        """`dataset` is the one that the run was fitted on."""
        result = self.result
        if dataset.header.fingerprint != result.fingerprint:
            raise CurvbenchError(f"{self.path} was fitted on {result.task}, not on {dataset.path}.")
        if not self.model.is_network:
            train = dataset.samples("train")
            return fit_predictor(self.model, result.chosen, dataset.problem, train, result.seed)
        from curvbench.evaluation.neural import NeuralPredictor, choose_device

        weights = self.path.with_name(Path(result.weights or "weights.safetensors").name)
        arguments, domain = result.settings["model_args"], dataset.domains[0]
        return NeuralPredictor.load(weights, self.model, arguments, domain, choose_device(device))
