"""A step as a graph of plain torch operations."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from inspect import Parameter, Signature
from io import StringIO
from keyword import iskeyword
from textwrap import shorten

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from curvbench.core.errors import CurvbenchError
from curvbench.core.user_errors import raised_at
from curvbench.inference.export.lowering import Lowering
from curvbench.inference.module import Step

# What the exporters' messages mean, by some of their words.
CAUSES = {
    "data-dependent": "What it does depends on the values in a tensor{place}.",
    "complex-valued": "It computes with complex numbers, which ONNX lacks. Write a .pt2 file.",
    "No ONNX function": "ONNX lacks one of its operations, so write a .pt2 file. {line}",
    "Constraints violated": "Its code fixes the size of a batch, as `len(x)` does: use x.shape[0].",
}


class Traceable(nn.Module):
    """torch cannot export a varying batch through `**keywords`, so each input is a parameter."""

    def __init__(self, step: Step, keywords: Mapping[str, str]) -> None:
        super().__init__()
        self.step, lowering = step, Lowering()

        def forward(**given: Tensor) -> dict[str, Tensor]:
            with lowering:
                return step(**{name: given[keyword] for name, keyword in keywords.items()})

        parameters = [Parameter(x, Parameter.POSITIONAL_OR_KEYWORD) for x in keywords.values()]
        forward.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        self.forward = forward


def keywords_of(names: Iterable[str]) -> dict[str, str]:
    """A name that Python would not take, such as "T [K]", goes by its place, as `input_0`."""
    return {
        name: name
        if name.isascii() and name.isidentifier() and not _is_taken(name)
        else f"input_{k}"
        for k, name in enumerate(names)
    }


def traced(step: Step, example: Mapping[str, Tensor], *, any_batch: bool) -> ExportedProgram:
    """The step must serve nothing else afterwards, since tracing may leave its stand-ins there."""
    module = Traceable(step, keywords := keywords_of(example))
    given = {keywords[name]: x for name, x in example.items()}
    module(**given)  # What is derived from the mesh is computed now, and becomes constant.
    shapes = {name: {0: Dim.DYNAMIC} for name in given if any_batch}
    return torch.export.export(module, (), given, dynamic_shapes=shapes or None)


def _is_taken(name: str) -> bool:
    return iskeyword(name) or name == "self" or name.startswith("input_")


def cause_of(error: BaseException) -> str:
    """The exporters wrap it in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, CurvbenchError):
        return str(error)
    line, place = str(error).strip().partition("\n")[0], raised_at(error)
    known = (
        cause.format(place=place, line=line) for words, cause in CAUSES.items() if words in line
    )
    return next(known, f"{type(error).__name__}{place}: {shorten(line, 400)}")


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
