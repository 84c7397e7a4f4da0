"""Koh et al., Integrating Locality-Aware Attention with Transformers for General Geometry PDEs.

Equation numbers are that paper's. Its layers map (batch, point, channel) to the same.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from curvbench.core.errors import CurvbenchError
from curvbench.layers.blocks import TransformerBlock, mlp, with_positions
from curvbench.layers.geometry import Geometry, invariant
from curvbench.layers.graph import Graph
from curvbench.layers.heads import head_width
from curvbench.layers.linear_attention import LinearAttention
from curvbench.layers.network import Network


class SoftMask(nn.Module):
    """Eq. 8: wₖ = σ(α(n − k)) for the k-th nearest of K, with a learned n = 1 + (K − 1) σ(s)."""

    def __init__(self, neighbours: int, sharpness: float = 1.0) -> None:
        super().__init__()
        if neighbours < 1 or not sharpness > 0:
            raise CurvbenchError(
                f"Got neighbours={neighbours} and sharpness={sharpness}. Both must be positive."
            )
        self.neighbours = neighbours
        self.sharpness = sharpness
        self.reach = nn.Parameter(torch.zeros(()))  # s

    @property
    def count(self) -> Tensor:
        """n, the rank at which the mask is one half."""
        return 1 + (self.neighbours - 1) * self.reach.sigmoid()

    def forward(self) -> Tensor:
        ranks = torch.arange(1, self.neighbours + 1, device=self.reach.device)
        return torch.sigmoid(self.sharpness * (self.count - ranks))


class LocalAttention(nn.Module):
    """Each point attends to its nearest neighbours, under a soft mask whose reach is learned.

    This is Eq. 7–9, 14 and 15 of Koh et al. (2025), who mask the gathered features and then project
    them. But W(wₖhⱼ) = wₖ(Whⱼ), so here each point is projected once, and the mask scales the
    scores and the weights.

    Args:
        width: The number of input channels.
        out_width: The number of output channels.
        neighbours: The size K of each patch, including the point itself.
        heads: The number of heads, which must divide `out_width`.
        sharpness: The steepness α of the mask.
    """

    def __init__(
        self, width: int, out_width: int, *, neighbours: int, heads: int = 1, sharpness: float = 1.0
    ) -> None:
        super().__init__()
        self.head_shape = (heads, head_width(out_width, heads))
        self.mask = SoftMask(neighbours, sharpness)
        self.query = nn.Linear(width, out_width)
        self.key = nn.Linear(width, out_width, bias=False)  # the softmax would cancel a bias
        self.value = nn.Linear(width, out_width, bias=False)
        self.value_bias = nn.Parameter(torch.zeros(out_width))  # which the mask does not scale

    def forward(self, h: Tensor, patches: Graph) -> Tensor:
        """From `h` (batch, point, width) to (batch, point, out_width), over these `patches`."""
        points, count = h.shape[1], self.mask.neighbours
        if len(patches.senders) != points * count:
            raise CurvbenchError(
                f"This layer needs {count} neighbours for each of {points} points, but the "
                f"patches hold {len(patches.senders)} in all. Use patches(geometry, {count})."
            )
        h = h.transpose(0, 1).contiguous()
        q, k, v = (f(h).unflatten(-1, self.head_shape) for f in (self.query, self.key, self.value))
        mask = self.mask()[:, None, None]
        scores = patches.products(q, k).unflatten(0, (points, count))
        weights = (scores * (mask / q.shape[-1] ** 0.5)).softmax(dim=1) * mask
        mixed = patches.aggregate(weights.flatten(0, 1), v).flatten(-2)
        return (mixed + self.value_bias).transpose(0, 1)


class GlobalLocalAttention(nn.Module):
    """`LinearAttention` beside `LocalAttention`, each at half the width: Eq. 10 of Koh et al.

    Args:
        width: The number of input and output channels.
        neighbours: The size K of each patch, including the point itself.
        heads: The number of heads in each half.
        sharpness: The steepness α of the mask.
    """

    def __init__(
        self, width: int, *, neighbours: int, heads: int = 1, sharpness: float = 1.0
    ) -> None:
        super().__init__()
        half = width // 2
        self.far = LinearAttention(width, half, heads=heads)
        self.near = LocalAttention(
            width, half, neighbours=neighbours, heads=heads, sharpness=sharpness
        )
        self.merge = nn.Linear(2 * half, width)

    def forward(self, h: Tensor, patches: Graph) -> Tensor:
        """From `h` (batch, point, width) to the same shape, over these `patches`."""
        return self.merge(torch.cat([self.far(h), self.near(h, patches)], dim=-1))


class LA2Former(Network):
    """Linear attention over all points beside softmax attention over each one's nearest few.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        width: The number of hidden channels.
        layers: The number of `GlobalLocalAttention` blocks.
        heads: The number of heads in each half of a block.
        neighbours: The size K of each patch, including the point itself.
        sharpness: The steepness α of the mask.
        geodesic: Whether nearness is measured along the surface, which needs faces.

    Attributes:
        paper_size: The arguments that give the published size.
    """

    paper_size: ClassVar[Mapping[str, Any]] = {"width": 128, "layers": 8, "neighbours": 30}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        width: int = 32,
        layers: int = 3,
        heads: int = 1,
        neighbours: int = 12,
        sharpness: float = 1.0,
        geodesic: bool = False,
    ) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.geodesic = geodesic
        self.encode = mlp(in_channels + 3, width, width)
        self.blocks = nn.ModuleList(
            TransformerBlock(
                GlobalLocalAttention(
                    width, neighbours=neighbours, heads=heads, sharpness=sharpness
                ),
                width,
            )
            for _ in range(layers)
        )
        self.project = nn.Linear(width, out_channels)

    def neighbour_counts(self) -> list[float]:
        """How many neighbours each layer has learned to use, the point itself included."""
        return [mask.count.item() for mask in self.modules() if isinstance(mask, SoftMask)]

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        """From `x` (batch, vertex, in_channels) on `geometry` to (batch, vertex, out_channels)."""
        nearest = patches(geometry, self.neighbours, self.geodesic)
        h = self.encode(with_positions(x, geometry))
        for block in self.blocks:
            h = block(h, nearest)
        return self.project(h)


def patches(geometry: Geometry, neighbours: int, geodesic: bool = False) -> Graph:
    """The `Graph` from each point's nearest neighbours to it, found once for each shape.

    Args:
        geometry: The shape.
        neighbours: The size of each patch, which must be that of the layer.
        geodesic: Whether nearness is measured along the surface.
    """
    return geometry.derived(_patches, neighbours, geodesic)


@invariant
def _patches(geometry: Geometry, neighbours: int, geodesic: bool) -> Graph:
    return Graph.from_neighbours(geometry.neighbours(neighbours, geodesic))
