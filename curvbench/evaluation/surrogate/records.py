"""The integrals that follow from a module's inputs and outputs, on tensors."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from sympy import Expr
from torch import Tensor

from curvbench.datasets.integrals import Arguments, predicted_integrals
from curvbench.datasets.reader import Dataset
from curvbench.datasets.shapes import Domain
from curvbench.evaluation.experience import Experience
from curvbench.evaluation.surrogate.formulas import evaluated


class Records:
    """A module is not told an input's next frame, so it leaves out those that need one."""

    def __init__(self, data: Dataset, domain: Domain, experience: Experience) -> None:
        self._domain, self._ranges, targets = domain, experience.ranges, data.header.targets
        self._held = {
            integral: [data.fields[name] for name in names]
            for integral, names in predicted_integrals(data.header).items()
            if all(name in targets or not data.fields[name].moves for name in names)
        }

    def of(self, given: Mapping[str, Tensor], step: Mapping[str, Tensor]) -> dict[str, Tensor]:
        known, device = {**given, **step}, next(iter(step.values())).device

        def constant(values: Any) -> Tensor:
            return torch.tensor(np.array(values), device=device)

        return {
            integral.name: integral.of_batch(
                self._domain,
                {field: known[field.name].double() for field in fields},
                partial(_on_tensors, constant),
                constant,
            )
            for integral, fields in self._held.items()
        }

    def units(self, of_targets: Mapping[str, float]) -> dict[str, float]:
        """Each one's size if nothing cancelled, with the inputs at their largest."""
        sizes = {name: np.abs(ends).max() for name, ends in self._ranges.items()} | {**of_targets}
        counts, units = (len(self._domain.mass), self._domain.tiling.cells.count), {}
        for integral, fields in self._held.items():
            values = {x: np.full(x.shape(1, *counts), sizes[x.name]) for x in fields}
            whole = replace(integral, formula=f"abs({integral.formula})")
            units[integral.name] = np.nan_to_num(whole.of(self._domain, values)).item()
        return units


def _on_tensors(
    constant: Callable[[Any], Tensor], arguments: Arguments, expression: Expr
) -> Callable[..., Tensor]:
    def integrand(*values: Tensor) -> Tensor:
        by_name = {x.name: value for x, value in zip(arguments, values, strict=True)}
        return evaluated(expression, by_name.__getitem__, constant)

    return integrand
