"""curvbench evaluate --model examples/my_model.py:MyModel --task sphere/heat"""

import torch
from torch import nn


class MyModel(nn.Module):
    """An MLP that sees each vertex, and the mean difference to its neighbours."""

    def __init__(self, in_channels, out_channels, width=64):
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(2 * in_channels, width), nn.GELU(), nn.Linear(width, out_channels)
        )

    def forward(self, x, geometry):  # x is (batch, vertex, channel)
        receiver, sender = geometry.edges
        sums = torch.zeros_like(x).index_add(1, receiver, x[:, sender] - x[:, receiver])
        return self.mlp(torch.cat([x, sums / receiver.bincount()[:, None]], dim=-1))
