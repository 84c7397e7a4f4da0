from typing import ClassVar

from curvbench.baselines.attention.gnot import GNOT
from curvbench.curvature.attention import CurvatureAwareMixer
from curvbench.layers.geometry import Geometry
from curvbench.layers.network import Need


class CurvGNOT(GNOT):
    """`gnot` with curvature-aware attention in place of its self-attention.

    `heads` and `depth` belong to the curvature-aware attention. Cross-attention has one head.

    Liao, Guan and Li, Curvature-aware Graph Attention for PDEs on Manifolds, 2025.
    """

    needs: ClassVar[tuple[Need, ...]] = ("mesh", "orientation", "fixed-mesh")

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        geometry: Geometry,
        width: int = 24,
        layers: int = 2,
        experts: int = 2,
        heads: int = 3,
        depth: int = 4,
        partition_seed: int = 0,
        revision: int = 2,
    ) -> None:
        super().__init__(
            in_channels=in_channels,
            out_channels=out_channels,
            width=width,
            layers=layers,
            experts=experts,
            revision=revision,
        )
        for block in self.blocks:
            block.attend = CurvatureAwareMixer(
                width, geometry, heads=heads, depth=depth, partition_seed=partition_seed
            )
