"""The inputs and the meshes on which a solver's tuned settings can be trusted."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from curvbench.datasets.inputs import Inputs
from curvbench.datasets.shapes import Domain
from curvbench.pdes.language.formula import TIME

ALIKE = 1.5  # A shape's faces may be so many times as large or as small as those in training.
Ranges = Mapping[str, Sequence[float]]


class Coverage:
    def __init__(self, areas: Sequence[float], ranges: Ranges) -> None:
        self._areas, self._ranges = areas, ranges
        self._is_alike = lru_cache(64)(self._has_alike_faces)

    @classmethod
    def of(cls, seen: Sequence[Inputs], stated: Ranges) -> Self:
        """A parameter has its `stated` range, and any other input a margin about what was seen."""
        ranges = dict[str, Sequence[float]]()
        for name in seen[0].fields:
            low, high = (f([f(x.fields[name]) for x in seen]) for f in (np.min, np.max))
            slack = (high - low) / 2 * (name != TIME) + 1e-6 * max(-low, high)
            ranges[name] = stated.get(name, (low - slack, high + slack))
        return cls([x.mesh.face_areas.mean() for x in {x.domain for x in seen}], ranges)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(*json.loads(path.read_bytes()))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps([self._areas, self._ranges]), encoding="utf-8")

    def __call__(self, inputs: Inputs) -> bool:
        return self._is_alike(inputs.domain) and all(
            low <= inputs.fields[name].min() and inputs.fields[name].max() <= high
            for name, (low, high) in self._ranges.items()
        )

    def _has_alike_faces(self, domain: Domain) -> bool:
        return min(self._areas) / ALIKE <= domain.mesh.face_areas.mean() <= ALIKE * max(self._areas)
