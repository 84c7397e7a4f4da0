"""`gat` with torch_geometric's layers in place of ours, for tests and benchmarks."""

import copy

import torch
from torch import nn
from torch_geometric.nn import GATConv


class ReferenceAttention(nn.Module):
    """A `GATConv` with the weights of one of our layers, on a batch of copies of one graph."""

    def __init__(self, layer, edges):
        super().__init__()
        heads, channels = layer.as_sender.shape
        self.edges = edges
        self.conv = GATConv(layer.weight.shape[1], channels, heads, add_self_loops=False)
        self.conv.to(layer.weight.dtype).load_state_dict(
            {
                "att_src": layer.as_sender[None],
                "att_dst": layer.as_receiver[None],
                "bias": layer.bias,
                "lin.weight": layer.weight,
            }
        )

    def forward(self, h, _graph):
        return self.conv(h.flatten(0, 1), self.edges).unflatten(0, h.shape[:2])


def with_torch_geometric(model, mesh, batch):
    """Its edges and loops are batched here, once, so that a step pays for neither."""
    loops = torch.arange(mesh.vertex_count).expand(2, -1)
    one_way = torch.tensor(mesh.edges.T)
    edges = torch.cat([one_way, one_way.flip(0), loops], dim=1)
    edges = (edges[..., None] * batch + torch.arange(batch)).flatten(1)
    twin = copy.deepcopy(model)
    twin.attend = nn.ModuleList(ReferenceAttention(layer, edges) for layer in model.attend)
    return twin
