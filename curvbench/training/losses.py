"""The training losses. Each is a mean over samples, so a step may be split among shapes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from curvbench.datasets.inputs import Batch
from curvbench.layers.geometry import Geometry
from curvbench.training.calculus import calculus_of
from curvbench.training.scaling import Scaling, loss_weights

LEAST_VARIATION = 0.1  # in scaled units, or a nearly uniform frame would outweigh all others


def mass_weighted_loss(output: Tensor, target: Tensor, mass: Tensor) -> Tensor:
    """The squared error, weighted by area: the training loss of the one-step surface tasks.

    Args:
        output (batch, vertex, channel): The network's output.
        target (batch, vertex, channel): What it should have been.
        mass (vertex,): Each vertex's weight, as in an item of `TorchDataset`.

    Returns:
        A scalar tensor. It is eᵀMe for the error e, averaged over the batch and the channels.
    """
    return ((output - target).square().mean(dim=(0, 2)) * mass).sum()


def relative_loss(error: Tensor, truth: Tensor) -> Tensor:
    """‖e‖ / ‖y‖, not squared, averaged over the batch of (batch, vertex, channel)."""
    return (error.flatten(1).norm(dim=1) / truth.flatten(1).norm(dim=1)).mean()


def _slopes(values: Tensor, geometry: Geometry) -> Tensor:
    """(batch, 3 · face, channel), whose squares sum to vᵀLv over the area."""
    calculus = calculus_of(geometry)
    roots = (calculus.face_areas / geometry.mass[~geometry.dirichlet].sum()).sqrt()
    return (calculus.gradient(values).mT * roots[:, None, None]).flatten(1, 2).to(values.dtype)


def _squared(error: Tensor, batch: Batch, scaling: Scaling, geometry: Geometry, h1: bool) -> Tensor:
    weights = geometry.tensor(loss_weights(batch.inputs.domain))
    loss = mass_weighted_loss(error, torch.zeros(()), weights)
    return loss + _slopes(error, geometry).square().sum(dim=1).mean() if h1 else loss


def _relative(
    error: Tensor, batch: Batch, scaling: Scaling, geometry: Geometry, h1: bool
) -> Tensor:
    both = [error * geometry.tensor(scaling.change_scale), geometry.tensor(batch.truth)]
    if h1:
        both = [torch.cat([x / x.shape[1] ** 0.5, _slopes(x, geometry)], dim=1) for x in both]
    return relative_loss(*both)


def _variation(
    error: Tensor, batch: Batch, scaling: Scaling, geometry: Geometry, h1: bool
) -> Tensor:
    """One frame's `field_l2`, or `field_h1`."""
    if not batch.is_plain:
        return _placed_variation(error, batch, scaling, geometry, h1)
    roots = geometry.tensor(loss_weights(batch.inputs.domain)[:, None] ** 0.5)
    error, reference = (
        torch.cat([roots * x, _slopes(x, geometry)], dim=1) if h1 else roots * x
        for x in (error, geometry.tensor(batch.variation / scaling.change_scale))
    )
    ratios = [
        error[..., field].flatten(1).norm(dim=1)
        / reference[..., field].flatten(1).norm(dim=1).clamp(min=LEAST_VARIATION)
        for field in batch.inputs.target_channels.values()
    ]
    return torch.stack(ratios).mean()


def _placed_variation(
    error: Tensor, batch: Batch, scaling: Scaling, geometry: Geometry, h1: bool
) -> Tensor:
    """The same on each target's own rows, without what is masked."""
    inputs, ratios = batch.inputs, []
    errors, smoothed = inputs.placed(error), inputs.placed(batch.truth)
    for name, target in batch.targets.items():
        scale = scaling.change_scale[inputs.target_channels[name]]
        at_vertices = name not in (*inputs.numbers, *inputs.on_cells)
        weights = target.weights * ~inputs.domain.dirichlet if at_vertices else target.weights
        shares = weights / weights.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        # `error` is measured from the truth at the vertices, which is not quite that on cells.
        own = errors[name] + geometry.tensor(target.error_of(smoothed[name]) / scale)
        pair = own, geometry.tensor(target.variation / scale)
        both = [geometry.tensor(shares[..., None] ** 0.5) * x for x in pair]
        if h1 and at_vertices:
            is_whole = target.known[:, inputs.domain.mesh.faces].all(axis=2)
            counts = geometry.tensor(is_whole.repeat(3, axis=1)[..., None].astype(float))
            slopes = (counts * _slopes(x, geometry) for x in pair)
            both = [torch.cat(parts, dim=1) for parts in zip(both, slopes, strict=True)]
        above, below = (x.flatten(1).norm(dim=1) for x in both)
        ratios.append(above / below.clamp(min=LEAST_VARIATION))
    return torch.stack(ratios).mean()


# Of the error (batch, vertex, channel), in scaled units, and perhaps of its gradient too.
# A protocol names one.
LOSSES: dict[str, Callable[[Tensor, Batch, Scaling, Geometry, bool], Tensor]] = {
    "squared": _squared,
    "relative": _relative,
    "variation": _variation,
}
