"""A fitted model, and how it came about."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from curvbench.baselines.predictor import Predictor


@dataclass
class Fit:
    predictor: Predictor
    chosen: Mapping[str, Any]
    validation: float  # the main metric (of all it saw, with `literature`); infinite if diverged
    history: dict[str, Any] | None = None
    samples_per_second: float | None = None
    seconds: float = 0.0  # with the candidates that lost
    search_seconds: float | None = None  # the share of those that all seeds have in common
    search: list[dict[str, Any]] = field(default_factory=list)
