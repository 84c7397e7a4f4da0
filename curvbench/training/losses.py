"""The training losses. Each is a mean over samples, so a step may be split among shapes."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from curvbench.core.arrays import Array, Floats, constant
from curvbench.datasets.inputs import Batch, Inputs
from curvbench.datasets.shapes import Domain
from curvbench.layers.geometry import Geometry
from curvbench.training.calculus import calculus_of
from curvbench.training.scaling import Scaling, loss_weights

LEAST_VARIATION = 0.1  # in scaled units, or a nearly uniform frame would outweigh all others

References = Mapping[Hashable, Array]  # (sample, …) each: what a loss is relative to


@dataclass(frozen=True)
class Frame:
    """All that training needs of a batch's one step, so that it can go to a device at once."""

    inputs: Inputs
    truth: Array
    known: Array | None  # 0 where `truth` is masked
    references: References

    def map(self, convert: Callable[[Array], Array]) -> Self:
        return replace(
            self,
            inputs=self.inputs.map(convert),
            truth=convert(self.truth),
            known=None if self.known is None else convert(self.known),
            references={key: convert(values) for key, values in self.references.items()},
        )


class Loss(NamedTuple):
    # Of the error (batch, vertex, channel), in scaled units. With a geometry, of its gradient too.
    of: Callable[[Tensor, Inputs, References, Geometry | None], Tensor]
    references: Callable[[Batch, Scaling], References] = lambda *_: {}

    def frame(self, batch: Batch, scaling: Scaling) -> Frame:
        return Frame(batch.inputs, batch.truth, batch.known, self.references(batch, scaling))


def mass_weighted_loss(output: Tensor, target: Tensor, mass: Tensor) -> Tensor:
    """The squared error, weighted by area: the training loss of the one-step surface tasks.

    Args:
        output (batch, vertex, channel): The network's output.
        target (batch, vertex, channel): What it should have been.
        mass (vertex,): Each vertex's weight, as in an item of `TorchDataset`.

    Returns:
        A scalar tensor. It is eᵀMe for the error e, averaged over the batch and the channels.
    """
    return _mean_square(output - target, mass)


def _mean_square(error: Tensor, mass: Tensor) -> Tensor:
    return (error.square() * mass[..., None]).mean() * mass.shape[-1]


def relative_loss(error: Tensor, truth: Tensor) -> Tensor:
    """‖e‖ / ‖y‖, not squared, averaged over the batch of (batch, vertex, channel)."""
    return (error.flatten(1).norm(dim=1) / truth.flatten(1).norm(dim=1)).mean()


def _slopes(values: Tensor, geometry: Geometry) -> Tensor:
    """(batch, 3 · face, channel), whose squares sum to vᵀLv over the area."""
    calculus = calculus_of(geometry)
    roots = (calculus.face_areas / geometry.derived(_free_area)).sqrt()
    return (calculus.gradient(values).mT * roots[:, None, None]).flatten(1, 2).to(values.dtype)


def _free_area(geometry: Geometry) -> Tensor:
    return geometry.mass[~geometry.dirichlet].sum()


def _root_weights(domain: Domain) -> Floats:
    return loss_weights(domain)[:, None] ** 0.5


def _squared(
    error: Tensor,
    inputs: Inputs,
    references: References,
    h1: Geometry | None,
) -> Tensor:
    loss = _mean_square(error, constant(error, loss_weights, inputs.domain).float())
    return loss + _slopes(error, h1).square().sum(dim=1).mean() if h1 else loss


def _relative(
    error: Tensor,
    inputs: Inputs,
    references: References,
    h1: Geometry | None,
) -> Tensor:
    both = [error * references["scale"].float(), references["truth"].float()]
    if h1:
        both = [torch.cat([x / x.shape[1] ** 0.5, _slopes(x, h1)], dim=1) for x in both]
    return relative_loss(*both)


def _variation(
    error: Tensor,
    inputs: Inputs,
    references: References,
    h1: Geometry | None,
) -> Tensor:
    """One frame's `field_l2`, or `field_h1`."""
    if "variation" not in references:
        return _placed_variation(error, inputs, references, h1)
    roots = constant(error, _root_weights, inputs.domain).float()

    def sizes(x: Tensor) -> Tensor:
        """(batch, field)"""
        weighted = torch.cat([roots * x, _slopes(x, h1)], dim=1) if h1 else roots * x
        by_channel = torch.linalg.vector_norm(weighted.mT.contiguous(), dim=2)
        if x.shape[2] == len(inputs.targets):
            return by_channel
        fields = inputs.target_channels.values()
        return torch.stack([by_channel[:, own].norm(dim=1) for own in fields], dim=1)

    variation = sizes(references["variation"].float()).clamp(min=LEAST_VARIATION)
    return (sizes(error) / variation).mean()


def _placed_variation(
    error: Tensor,
    inputs: Inputs,
    references: References,
    h1: Geometry | None,
) -> Tensor:
    """The same on each target's own rows, without what is masked."""
    ratios = []
    for name, own in inputs.placed(error).items():
        offset, variation, roots, known = (x.float() for x in _of_target(references, name))
        pair = own + offset, variation
        both = [roots * x for x in pair]
        if h1 and name not in (*inputs.numbers, *inputs.on_cells):
            is_whole = known[:, h1.faces].amin(dim=2, keepdim=True).expand(-1, -1, 3)
            slopes = (is_whole.flatten(1)[..., None] * _slopes(x, h1) for x in pair)
            both = [torch.cat(parts, dim=1) for parts in zip(both, slopes, strict=True)]
        above, below = (x.flatten(1).norm(dim=1) for x in both)
        ratios.append(above / below.clamp(min=LEAST_VARIATION))
    return torch.stack(ratios).mean()


def _of_target(references: References, name: str) -> list[Tensor]:
    return [references[name, part] for part in ("offset", "variation", "roots", "known")]


def _truths(batch: Batch, scaling: Scaling) -> References:
    return {"truth": batch.truth, "scale": np.tile(scaling.change_scale, (len(batch.truth), 1, 1))}


def _variations(batch: Batch, scaling: Scaling) -> References:
    if batch.is_plain:
        return {"variation": batch.variation / scaling.change_scale}
    inputs, references = batch.inputs, dict[Hashable, Array]()
    smoothed = inputs.placed(batch.truth)
    for name, target in batch.targets.items():
        scale = scaling.change_scale[inputs.target_channels[name]]
        at_vertices = name not in (*inputs.numbers, *inputs.on_cells)
        weights = target.weights * ~inputs.domain.dirichlet if at_vertices else target.weights
        shares = weights / weights.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        references |= {
            # The error is measured from the truth at the vertices, which is not that on cells.
            (name, "offset"): target.error_of(smoothed[name]) / scale,
            (name, "variation"): target.variation / scale,
            (name, "roots"): shares[..., None] ** 0.5,
            (name, "known"): target.known,
        }
    return references


LOSSES = {  # A protocol names one.
    "squared": Loss(_squared),
    "relative": Loss(_relative, _truths),
    "variation": Loss(_variation, _variations),
}
