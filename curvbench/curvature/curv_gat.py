from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn

from curvbench.baselines.graph.gat import GAT
from curvbench.curvature.attention import CurvatureAwareMixer
from curvbench.layers.geometry import Geometry
from curvbench.layers.network import Need


class TangentGAT(GAT):
    """`gat` round other attention layers, which take (batch, vertex, width) and the geometry.

    `gat`'s own are built first and then replaced, since their draws decide a seed's weights.
    """

    def _mix(self, attend: nn.Module, own: nn.Module, h: Tensor, geometry: Geometry) -> Tensor:
        return own(h) + attend(h.transpose(0, 1), geometry).transpose(0, 1)


class CurvGAT(TangentGAT):
    """`gat` with curvature-aware attention in place of its graph attention.

    Liao, Guan and Li, Curvature-aware Graph Attention for PDEs on Manifolds, 2025.
    """

    needs: ClassVar[tuple[Need, ...]] = ("mesh", "orientation", "fixed-mesh")
    paper_size: ClassVar[Mapping[str, Any]] = {"width": 9, "heads": 3, "layers": 2, "depth": 4}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        geometry: Geometry,
        width: int = 48,
        layers: int = 3,
        heads: int = 3,
        depth: int = 4,
        partition_seed: int = 0,
    ) -> None:
        super().__init__(
            in_channels=in_channels, out_channels=out_channels, width=width, heads=1, layers=layers
        )
        self.attend = nn.ModuleList(
            CurvatureAwareMixer(
                width, geometry, heads=heads, depth=depth, partition_seed=partition_seed
            )
            for _ in range(layers)
        )
