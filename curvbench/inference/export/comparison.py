"""New inputs for a step, and whether an exported file answers them as the model does."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from curvbench.core.errors import CurvbenchError
from curvbench.evaluation.training_range import TrainingRange
from curvbench.inference.module import FIXED, Step

TOLERANCE = 1e-3  # of the usual size of what a network adds
ROUNDING = 4 * float(np.finfo(np.float32).eps)  # of a value


def drawn(
    step: Step, training_range: TrainingRange, batch: int, rng: np.random.Generator
) -> dict[str, Tensor]:
    """Within the training ranges."""
    fields, given = {FIXED.format(name): name for name in training_range.ranges}, {}
    for key in step.required:
        name, shape = (
            key if key in training_range.ranges else fields[key],
            (batch, *step.shapes[key]),
        )
        low, high = training_range.ranges[name]
        low, high = (
            np.array([-high, high]) / 3**0.5 if name in training_range.vectors else (low, high)
        )
        given[key] = torch.tensor(rng.uniform(low, high, shape), dtype=torch.float32)
    return given


def require_same(
    found: Mapping[str, Tensor], expected: Mapping[str, Tensor], units: Mapping[str, float]
) -> None:
    for name, truth in expected.items():
        if not truth.isfinite().all():
            raise CurvbenchError(f"The model's {name} is not finite on inputs like its data.")
        if found[name].shape != truth.shape:
            raise CurvbenchError(
                f"The file gives {name} the shape {tuple(found[name].shape)}, and the model "
                f"{tuple(truth.shape)}."
            )
        gaps = (found[name] - truth).abs()
        if not (gaps <= TOLERANCE * units[name] + ROUNDING * truth.abs()).all():
            raise CurvbenchError(
                f"On new inputs, the file's {name} differs from the model's by {gaps.max():.3g}. "
                "Does the model draw random numbers, or compute outside torch?"
            )
