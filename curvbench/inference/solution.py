"""What a surrogate predicted, with all that it was given."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from curvbench.core.arrays import Floats, Mask
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.fields import Field
from curvbench.inference.domains import InferenceDomain

if TYPE_CHECKING:
    import xarray

SPREAD = "{}_std"
MARK = "past_training"


@dataclass(frozen=True, eq=False)
class Solution:
    place: InferenceDomain
    fields: Mapping[str, Field]
    values: Mapping[str, Floats]
    times: Floats
    is_past_training: Mask  # (time,)

    def as_xarray(self) -> "xarray.Dataset":
        found = self.place.as_xarray(self.values, self.fields, self.times)
        is_timed = "time" in found.dims and MARK not in found
        return found.assign_coords({MARK: ("time", self.is_past_training)}) if is_timed else found

    def marked(self) -> "Solution":
        """With the mark as a field of zeros and ones, which any file can hold, if it is needed."""
        if not self.is_past_training.any() or MARK in self.values:
            return self
        mark = np.outer(self.is_past_training, np.ones(self.place.domain.mesh.vertex_count))
        return self.with_field(Field(MARK, "scalar", True), mark)

    def with_field(self, field: Field, values: Floats) -> "Solution":
        if field.name in self.values:
            raise CurvbenchError(f"The data have a field {field.name} already. Load one seed.")
        fields = {**self.fields, field.name: field}
        return replace(self, fields=fields, values={**self.values, field.name: values})
