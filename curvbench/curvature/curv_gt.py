from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn

from curvbench.baselines.attention.graph_transformer import GraphTransformer
from curvbench.curvature.attention import CurvatureAwareMixer
from curvbench.layers.geometry import Geometry
from curvbench.layers.network import Need


class CurvGT(GraphTransformer):
    """`graph-transformer` with curvature-aware attention in place of its graph attention.

    `heads` and `depth` belong to the curvature-aware attention, and leave the rest as it is.

    Liao, Guan and Li, Curvature-aware Graph Attention for PDEs on Manifolds, 2025.
    """

    needs: ClassVar[tuple[Need, ...]] = ("mesh", "orientation", "fixed-mesh")
    paper_size: ClassVar[Mapping[str, Any]] = {**GraphTransformer.paper_size, "depth": 4}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        geometry: Geometry,
        width: int = 40,
        layers: int = 2,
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

    def _gather(self, attend: nn.Module, h: Tensor, geometry: Geometry) -> Tensor:
        return attend(h.transpose(0, 1), geometry).transpose(0, 1)
