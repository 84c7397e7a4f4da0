import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear, silu

from curvbench.baselines.graph.gat import GraphAttention
from curvbench.layers.blocks import mlp, with_positions
from curvbench.layers.geometry import Geometry
from curvbench.layers.graph import mesh_graph
from curvbench.layers.heads import head_width
from curvbench.layers.network import Need, Network


class NeighbourAttention(nn.Module):
    """Σⱼ softmaxⱼ(qᵢ·kⱼ/√d) vⱼ over each vertex and its neighbours, on (vertex, batch, width).

    It has one head, so an output projection would only repeat the values' own.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)  # The softmax would cancel a bias.
        self.value = nn.Linear(width, width)

    def forward(self, h: Tensor, geometry: Geometry) -> Tensor:
        # qᵢ·kⱼ = (Kᵀqᵢ)·hⱼ and Σⱼ αᵢⱼ Vhⱼ = V Σⱼ αᵢⱼ hⱼ, so h itself serves as keys and values.
        back = self.key.weight.T / math.sqrt(h.shape[-1])
        probes = linear(h, back @ self.query.weight, back @ self.query.bias)
        graph = mesh_graph(geometry, loops=True)
        return self.value(graph.aggregate(graph.softmax(graph.products(probes, h)), h))


class NeighbourBlock(nn.Module):
    """h ← h + attention(LN h), then h ← h + MLP(LN h)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = NeighbourAttention(width)
        self.feed_forward = mlp(width, width, width, activation=nn.SiLU)

    def forward(self, h: Tensor, geometry: Geometry) -> Tensor:
        h = h + self.attend(layer_norm(h, h.shape[-1:]), geometry)
        return h + self.feed_forward(layer_norm(h, h.shape[-1:]))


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
        width: int = 40,
        heads: int = 2,
        layers: int = 2,
    ) -> None:
        super().__init__()
        channels = head_width(width, heads)
        self.lift = nn.Linear(in_channels + 3, width)
        self.attend = nn.ModuleList(
            GraphAttention(width, channels, heads=heads) for _ in range(layers)
        )
        self.blocks = nn.ModuleList(NeighbourBlock(width) for _ in range(layers))
        self.project = mlp(width, width, out_channels, activation=nn.SiLU)

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        graph = mesh_graph(geometry, loops=True)
        return self._alternate(x, geometry, lambda attend, h: attend(h, graph)).transpose(0, 1)

    def _alternate(
        self, x: Tensor, geometry: Geometry, hear: Callable[[Any, Tensor], Tensor]
    ) -> Tensor:
        """The output (vertex, batch, channel), where `hear` applies each of `attend` to h."""
        h = self.lift(with_positions(x, geometry).transpose(0, 1).contiguous())
        for attend, block in zip(self.attend, self.blocks, strict=True):
            h = block(h + silu(hear(attend, h)), geometry)
        return self.project(h)
