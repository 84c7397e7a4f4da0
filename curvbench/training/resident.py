"""A training split in the network's units, kept on its device, so that a step only picks rows."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from curvbench.core.arrays import Indices
from curvbench.datasets.inputs import Batch, Inputs
from curvbench.datasets.samples import Samples
from curvbench.training.devices import uploaded
from curvbench.training.geometries import MESH_BYTES
from curvbench.training.losses import Loss, References
from curvbench.training.stepper import Stepper

KEPT_BYTES = 2**29  # A larger split is scaled batch by batch.


@dataclass(frozen=True)
class Scaled:
    """Some samples on one shape. Every tensor has the sample as its first axis."""

    index: Indices
    inputs: Inputs  # without their values
    x: Tensor
    target: Tensor
    references: References

    @classmethod
    def of(cls, batch: Batch, stepper: Stepper, loss: Loss) -> Self:
        frame = replace(loss.frame(batch, stepper.scaling), inputs=stepper.guide(batch.inputs))
        (frame,) = uploaded([frame], stepper.device)
        return cls(
            batch.index,
            replace(batch.inputs, fields={}, boundary=np.zeros(0)),
            stepper.scaling.encode(frame.inputs).float(),
            stepper.scaling.target(frame.inputs, frame.truth).float(),
            {key: values.float() for key, values in frame.references.items()},
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(
            np.concatenate([part.index for part in parts]),
            parts[0].inputs,
            torch.cat([part.x for part in parts]),
            torch.cat([part.target for part in parts]),
            {key: torch.cat([x.references[key] for x in parts]) for key in parts[0].references},
        )

    def at(self, rows: Indices) -> "Scaled":
        chosen = torch.from_numpy(rows).to(self.x.device, non_blocking=True)
        x, target = self.x.index_select(0, chosen), self.target.index_select(0, chosen)
        references = {key: x.index_select(0, chosen) for key, x in self.references.items()}
        return Scaled(self.index[rows], self.inputs, x, target, references)


def resident(samples: Samples, stepper: Stepper, loss: Loss) -> Samples:
    """The same samples in the same order, whose batches are `Scaled` if there is room."""
    scaling, shapes = stepper.scaling, samples.shape_index.repeat(samples.windows)
    channels = len(scaling.input_mean) + 5 * len(scaling.change_scale)  # with the references
    size = 4 * channels * int(samples.domains.vertex_counts[shapes].sum())
    if size + MESH_BYTES * int(samples.domains.vertex_counts[np.unique(shapes)].sum()) > KEPT_BYTES:
        return samples
    parts = defaultdict[int, list[Scaled]](list)
    for batch in samples.batches(samples.batch_size):
        parts[shapes[batch.index[0]]].append(Scaled.of(batch, stepper, loss))
    tables = {shape: Scaled.joined(parts.pop(shape)) for shape in list(parts)}
    rows = np.empty(len(samples), np.int64)
    for table in tables.values():
        rows[table.index] = np.arange(len(table.index))
    return replace(samples, kept=lambda index: tables[shapes[index[0]]].at(rows[index]))
