from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from curvbench.layers.blocks import TransformerBlock, mlp, with_positions
from curvbench.layers.geometry import Geometry
from curvbench.layers.linear_attention import head_width
from curvbench.layers.network import Network
from curvbench.layers.softmax_free import merge_heads, split_heads


class Transolver(Network):
    """Vertices gather into a few learned slices, which attend to each other and scatter back.

    wᵢ = softmax(Linear(hᵢ)/τ), zₘ = Σᵢ wᵢₘvᵢ / Σᵢ wᵢₘ, z′ = Attention(z), hᵢ′ = Σₘ wᵢₘz′ₘ.
    This is the paper's variant for irregular meshes, whose projections are pointwise.

    Wu et al., Transolver: A Fast Transformer Solver for PDEs on General Geometries, 2024.
    """

    paper_size: ClassVar[Mapping[str, Any]] = {"width": 128, "layers": 8, "heads": 8, "slices": 64}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        width: int = 32,
        layers: int = 3,
        heads: int = 2,
        slices: int = 32,
    ) -> None:
        super().__init__()
        self.lift = mlp(in_channels + 3, 2 * width, width)
        self.blocks = nn.Sequential(
            *(TransformerBlock(SliceAttention(width, heads, slices), width) for _ in range(layers))
        )
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, out_channels))

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        return self.project(self.blocks(self.lift(with_positions(x, geometry))))


class SliceAttention(nn.Module):
    def __init__(self, width: int, heads: int, slices: int) -> None:
        super().__init__()
        channels = head_width(width, heads)
        self.heads = heads
        self.locate = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.assign = nn.Linear(channels, slices)
        nn.init.orthogonal_(self.assign.weight)
        # τ is kept as its logarithm, so that no step can take it through zero.
        self.log_temperature = nn.Parameter(torch.full((heads, 1, 1), 0.5).log())
        self.projections = nn.Linear(channels, 3 * channels, bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, h: Tensor) -> Tensor:
        return self.out(merge_heads(self.per_head(h)))

    def weights(self, h: Tensor) -> Tensor:
        """(batch, head, vertex, slice)."""
        scores = self.assign(split_heads(self.locate(h), self.heads))
        return (scores * (-self.log_temperature).exp()).softmax(-1)

    def per_head(self, h: Tensor) -> Tensor:
        weights = self.weights(h)
        totals = weights.mT @ split_heads(self.value(h), self.heads)
        tokens = totals / (weights.sum(-2)[..., None] + 1e-5)
        queries, keys, values = self.projections(tokens).chunk(3, dim=-1)
        return weights @ nn.functional.scaled_dot_product_attention(queries, keys, values)
