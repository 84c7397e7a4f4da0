"""The two steps from `gat` towards `curv-gat` in Table 2 of Liao et al. (2025)."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from curvbench.baselines.graph.gat import GAT
from curvbench.curvature import tangent
from curvbench.curvature.curv_gat import TangentGAT
from curvbench.layers.geometry import Geometry
from curvbench.layers.network import Need


class CurvatureConcatGAT(GAT):
    """`gat` with each vertex's Gaussian curvature as one more input."""

    paper_size: ClassVar[Mapping[str, Any]] = {"width": 9, "heads": 3, "layers": 2}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        width: int = 48,
        heads: int = 3,
        layers: int = 3,
    ) -> None:
        super().__init__(
            in_channels=in_channels + 1,
            out_channels=out_channels,
            width=width,
            heads=heads,
            layers=layers,
        )

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        # Free of units, and with peaks tamed: K spans orders of magnitude on a scanned surface.
        curvature = torch.asinh(geometry.curvature * geometry.mesh.area / (4 * math.pi))
        return super().forward(
            torch.cat([x, curvature.expand(x.shape[0], -1)[..., None]], -1), geometry
        )


class SharedLinearMixer(nn.Module):
    """`CurvatureAwareMixer` with gradients and transport, but no tensor fields and no partition.

    For each tensor a head has one 3 × 3 matrix, which acts on x, y and z alike at every vertex.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.potentials = nn.Linear(width, heads, bias=False)
        self.matrices = nn.Parameter(torch.randn(3, 3, 3, heads) / math.sqrt(3))
        self.gate_bias = nn.Parameter(torch.zeros(heads))
        self.project = nn.Linear(3 * heads, width)

    def forward(self, h: Tensor, geometry: Geometry) -> Tensor:
        frames = geometry.frames
        pairs = frames[:, :, None, :, None] * frames[:, None, :, None, :]
        tensors = torch.einsum("vabxy,txyh->tabvh", pairs, self.matrices)
        vectors = tangent.gradients(self.potentials(h.transpose(0, 1)).mT, geometry)
        vectors = tangent.attend(vectors, tensors, self.gate_bias, geometry)
        return self.project(tangent.in_space(vectors, geometry).transpose(0, 1)).transpose(0, 1)


class SharedLinearGAT(TangentGAT):
    """`curv-gat` with linear maps shared by all vertices in place of its tensor fields."""

    needs: ClassVar[tuple[Need, ...]] = ("mesh", "orientation")
    paper_size: ClassVar[Mapping[str, Any]] = {"width": 9, "heads": 3, "layers": 2}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        width: int = 48,
        heads: int = 3,
        layers: int = 3,
    ) -> None:
        super().__init__(
            in_channels=in_channels,
            out_channels=out_channels,
            width=width,
            heads=heads,
            layers=layers,
        )
        self.attend = nn.ModuleList(SharedLinearMixer(width, heads) for _ in range(layers))
