from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn

from curvbench.layers.blocks import mlp, with_positions
from curvbench.layers.geometry import Geometry
from curvbench.layers.network import Network


class ResNet(Network):
    """h ← h + MLP(h) at each vertex alone: the control, which no neighbour can influence.

    He et al., Deep Residual Learning for Image Recognition, 2016.
    """

    paper_size: ClassVar[Mapping[str, Any]] = {"width": 64, "layers": 31}

    def __init__(
        self, *, in_channels: int, out_channels: int, width: int = 48, layers: int = 4
    ) -> None:
        super().__init__()
        self.lift = nn.Linear(in_channels + 3, width)
        self.blocks = nn.ModuleList(mlp(width, width, width) for _ in range(layers))
        self.project = nn.Linear(width, out_channels)

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        h = self.lift(with_positions(x, geometry))
        for block in self.blocks:
            h = h + block(h)
        return self.project(h)
