from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu_, linear

from curvbench.layers.blocks import mlp, with_positions
from curvbench.layers.geometry import Geometry
from curvbench.layers.graph import Graph, mesh_graph
from curvbench.layers.heads import head_width
from curvbench.layers.network import Need, Network


class GraphAttention(nn.Module):
    """Σⱼ αᵢⱼ Whⱼ + b for each head, where αᵢⱼ = softmaxⱼ LeakyReLU(a·Whᵢ + a′·Whⱼ).

    On a graph with loops, it equals torch_geometric's `GATConv`.

    Args:
        in_channels: The number of input channels.
        head_channels: The number of output channels of each head.
        heads: The number of heads.
    """

    def __init__(self, in_channels: int, head_channels: int, *, heads: int = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(heads * head_channels, in_channels))
        self.as_receiver = nn.Parameter(torch.empty(heads, head_channels))
        self.as_sender = nn.Parameter(torch.empty(heads, head_channels))
        self.bias = nn.Parameter(torch.zeros(heads * head_channels))
        for parameter in (self.weight, self.as_receiver, self.as_sender):
            nn.init.xavier_uniform_(parameter)

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        """From `h` (vertex, batch, in_channels) to (vertex, batch, heads · head_channels).

        Each vertex attends to its senders in `graph`.
        """
        # The weights sum to one, so the bias may go in before them, where it costs no pass.
        values = linear(h, self.weight, self.bias).unflatten(-1, self.as_sender.shape)
        # a·Wh as (Wᵀa)·h, which spares two passes over the values.
        by_head = self.weight.unflatten(0, self.as_sender.shape)
        probes = torch.stack([self.as_receiver, self.as_sender])[:, :, None] @ by_head
        receiving, sending = linear(h, probes.flatten(0, 2)).chunk(2, dim=-1)
        scores = graph.at_receivers(receiving).add_(graph.at_senders(sending))
        weights = graph.softmax(leaky_relu_(scores, 0.2))
        return graph.aggregate(weights, values).flatten(-2)


class GAT(Network):
    """Graph attention over the mesh's edges, beside a linear path for each vertex's own features.

    Attention weights are positive, so attention alone can only average. Differences between
    a vertex and its neighbours, which every derivative needs, come from that second path.

    Veličković et al., Graph Attention Networks, 2018.
    """

    needs: ClassVar[tuple[Need, ...]] = ("mesh",)
    paper_size: ClassVar[Mapping[str, Any]] = {"width": 64, "heads": 8, "layers": 2}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        width: int = 48,
        heads: int = 3,
        layers: int = 3,
    ) -> None:
        super().__init__()
        channels = head_width(width, heads)
        self.lift = nn.Linear(in_channels + 3, width)
        self.attend = nn.ModuleList(
            GraphAttention(width, channels, heads=heads) for _ in range(layers)
        )
        self.own = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(layers))
        self.project = mlp(width, width, out_channels, activation=nn.ReLU)

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        h = self.lift(with_positions(x, geometry).transpose(0, 1).contiguous())
        for attend, own in zip(self.attend, self.own, strict=True):
            h = h + self._mix(attend, own, h, geometry).relu_().view_as(h)
        return self.project(h).transpose(0, 1)

    def _mix(self, attend: nn.Module, own: nn.Module, h: Tensor, geometry: Geometry) -> Tensor:
        """attend(h) + own(h), for h (vertex, batch, width), in one pass."""
        attended = attend(h, mesh_graph(geometry, loops=True))
        return attended.flatten(0, 1).addmm(h.flatten(0, 1), own.get_parameter("weight").T)
