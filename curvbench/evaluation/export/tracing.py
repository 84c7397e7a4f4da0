"""A step as a graph of plain torch operations, for batches of any size."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram, ShapesCollection

from curvbench.evaluation.surrogate.module import Step
from curvbench.layers.portable import portable


class Portable(nn.Module):
    def __init__(self, step: Step) -> None:
        super().__init__()
        self.step, self.tape = step, dict[int, Any]()

    def forward(self, **given: Tensor) -> dict[str, Tensor]:
        with portable(self.tape):
            return self.step(**given)


def traced(step: Step, example: Mapping[str, Tensor]) -> ExportedProgram:
    """The step must serve nothing else afterwards, since tracing may leave its stand-ins there."""
    module = Portable(step)
    module(**example)  # What is derived from the mesh is computed now, and becomes constant.
    shapes = ShapesCollection()
    for x in example.values():
        shapes[x] = {0: Dim.DYNAMIC}
    return torch.export.export(module, (), dict(example), dynamic_shapes=shapes)


@contextmanager
def quietly() -> Iterator[None]:
    """torch's exporters write pages about their own workings."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(level)
