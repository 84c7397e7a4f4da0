"""Pointwise pieces that many networks share."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from curvbench.layers.geometry import Geometry
from curvbench.layers.portable import settled


def mlp(*widths: int, activation: type[nn.Module] = nn.GELU) -> nn.Sequential:
    """Linear layers of these widths, with an activation between each two."""
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(widths):
        layers += [nn.Linear(fan_in, fan_out), activation()]
    return nn.Sequential(*layers[:-1])


def with_positions(x: Tensor, geometry: Geometry) -> Tensor:
    """x with three more channels: each vertex's position in the unit box."""
    return torch.cat([x, geometry.unit_positions.expand(x.shape[0], -1, -1)], dim=-1)


def length_unit(saved: Tensor, geometry: Geometry, training: bool) -> float:
    """√area / 4π of the first shape that a network trains on, kept in a buffer that starts at 0.

    The network then suits any unit of length, yet a larger shape is still a different problem.
    """
    if known := settled(saved.item):
        return known
    unit = saved.new_tensor(math.sqrt(geometry.mesh.area) / (4 * math.pi))
    if training:
        saved.copy_(unit)
    return settled(unit.item)


class TransformerBlock(nn.Module):
    """h ← h + mix(LN h, …), then h ← h + MLP(LN h). Further arguments go to `mix`."""

    def __init__(self, mix: nn.Module, width: int, expansion: int = 1) -> None:
        super().__init__()
        self.mix_norm = nn.LayerNorm(width)
        self.mix = mix
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), mlp(width, expansion * width, width))

    def forward(self, h: Tensor, *context: object) -> Tensor:
        h = h + self.mix(self.mix_norm(h), *context)
        return h + self.feed_forward(h)
