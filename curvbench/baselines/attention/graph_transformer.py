from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn.functional import silu

from curvbench.baselines.graph.gat import GraphAttention
from curvbench.layers.blocks import with_positions
from curvbench.layers.geometry import Geometry
from curvbench.layers.graph import Graph, mesh_graph
from curvbench.layers.linear_attention import head_width
from curvbench.layers.narrow import NarrowLayerNorm, NarrowLinear, narrow_mlp
from curvbench.layers.network import Need, Network


class NeighbourAttention(nn.Module):
    """Σⱼ softmaxⱼ(qᵢ·kⱼ/√d) vⱼ over a graph, with one head: (vertex, batch, width) in and out.

    With one head an output projection would only repeat the values' own.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = NarrowLinear(width, width)
        self.key = NarrowLinear(width, width, bias=False)  # The softmax would cancel a bias.
        self.value = NarrowLinear(width, width)

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        return graph.attend(self.query(h), self.key(h), self.value(h))


class NeighbourBlock(nn.Module):
    """h ← h + attention(LN h), then h ← h + MLP(LN h)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = NarrowLayerNorm(width)
        self.attend = NeighbourAttention(width)
        self.feed_forward = nn.Sequential(NarrowLayerNorm(width), narrow_mlp(width, width, width))

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        h = h + self.attend(self.norm(h), graph)
        return h + self.feed_forward(h)


class GraphTransformer(Network):
    """Graph attention layers, each followed by a transformer block that attends to neighbours.

    The name has several meanings. This is the alternation that Liao et al. (2025) compare with
    their curvature-aware attention. `heads` counts the graph attention's heads.
    """

    needs: ClassVar[tuple[Need, ...]] = ("mesh",)
    paper_size: ClassVar[Mapping[str, Any]] = {"width": 9, "heads": 3, "layers": 2}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        width: int = 16,
        heads: int = 2,
        layers: int = 2,
    ) -> None:
        super().__init__()
        channels = head_width(width, heads)
        self.lift = NarrowLinear(in_channels + 3, width)
        self.attend = nn.ModuleList(
            GraphAttention(width, channels, heads=heads) for _ in range(layers)
        )
        self.blocks = nn.ModuleList(NeighbourBlock(width) for _ in range(layers))
        self.project = narrow_mlp(width, width, out_channels)

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        h = self.lift(with_positions(x, geometry).transpose(0, 1).contiguous())
        for attend, block in zip(self.attend, self.blocks, strict=True):
            h = h + silu(self._gather(attend, h, geometry))
            h = block(h, mesh_graph(geometry, loops=True))
        return self.project(h).transpose(0, 1)

    def _gather(self, attend: nn.Module, h: Tensor, geometry: Geometry) -> Tensor:
        return attend(h, mesh_graph(geometry, loops=True))
