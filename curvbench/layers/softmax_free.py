"""Attention with no softmax: a kernel integral, whose cost is linear in the points.

Cao, Choose a Transformer: Fourier or Galerkin, 2021.
"""

from typing import Literal

import torch
from torch import Tensor, nn

from curvbench.layers.blocks import mlp, with_positions
from curvbench.layers.geometry import Geometry
from curvbench.layers.heads import head_width, merge_heads, split_heads


def kernel_integral(queries: Tensor, keys: Tensor, values: Tensor, mass: Tensor) -> Tensor:
    """Σⱼ μⱼ (qᵢ·kⱼ) vⱼ on (…, point, channel), where μ is the mass scaled to sum to one."""
    return queries @ ((keys * (mass / mass.sum())[:, None]).mT @ values)


class SoftmaxFreeAttention(nn.Module):
    """Z = QKᵀV/N, with two of Q, K and V normalised, and the coordinates appended to each head.

    If `scaled`, Z is divided by the square root of a head's width, which counts the coordinates.
    """

    def __init__(
        self, width: int, heads: int, kind: Literal["fourier", "galerkin"], scaled: bool = False
    ) -> None:
        super().__init__()
        channels = head_width(width, heads)
        normalised = {"fourier": "qk", "galerkin": "kv"}[kind]
        self.heads, self.scale = heads, (channels + 3) ** -0.5 if scaled else 1.0
        self.projections = nn.ModuleList(_nearly_diagonal(width) for _ in "qkv")
        self.norms = nn.ModuleList(
            nn.LayerNorm(channels) if name in normalised else nn.Identity() for name in "qkv"
        )
        self.out = nn.Linear(width + 3 * heads, width)

    def forward(self, h: Tensor, geometry: Geometry) -> Tensor:
        z = kernel_integral(*self.factors(h, geometry), geometry.weights)
        return self.out(merge_heads(self.scale * z))

    def factors(self, h: Tensor, geometry: Geometry) -> tuple[Tensor, Tensor, Tensor]:
        """Q, K and V, each (batch, head, point, channel)."""
        positions = geometry.unit_positions.expand(h.shape[0], self.heads, -1, -1)
        queries, keys, values = (
            torch.cat([norm(split_heads(project(h), self.heads)), positions], dim=-1)
            for project, norm in zip(self.projections, self.norms, strict=True)
        )
        return queries, keys, values


def _nearly_diagonal(width: int) -> nn.Linear:
    """The paper's small start, without which the unbounded attention swamps the residual path."""
    linear = nn.Linear(width, width)
    nn.init.xavier_uniform_(linear.weight, gain=0.01)
    linear.weight.data += 0.01 * torch.eye(width)
    nn.init.zeros_(linear.bias)
    return linear


class SoftmaxFreeEncoder(nn.Module):
    """Lift, then h ← h + Attention(h) and h ← h + MLP(h) in turn, then project.

    No normalisation stands outside the attention, so the scale of a field passes through.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        width: int,
        layers: int,
        heads: int,
        kind: Literal["fourier", "galerkin"],
        scaled: bool = False,
    ) -> None:
        super().__init__()
        self.lift = mlp(in_channels + 3, width, width)
        self.attention = nn.ModuleList(
            SoftmaxFreeAttention(width, heads, kind, scaled) for _ in range(layers)
        )
        self.feed_forward = nn.ModuleList(mlp(width, 2 * width, width) for _ in range(layers))
        self.project = mlp(width, width, out_channels)

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        h = self.lift(with_positions(x, geometry))
        for attention, feed_forward in zip(self.attention, self.feed_forward, strict=True):
            h = h + attention(h, geometry)
            h = h + feed_forward(h)
        return self.project(h)
