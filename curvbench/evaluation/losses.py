"""The training loss."""

from torch import Tensor


def mass_weighted_loss(output: Tensor, target: Tensor, mass: Tensor) -> Tensor:
    """eᵀMe, averaged over the batch and channels of (batch, vertex, channel)."""
    return ((output - target).square().mean(dim=(0, 2)) * mass).sum()
