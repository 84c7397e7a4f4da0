"""Curvature-aware attention whose tensor fields come from the local shape, and so suit any mesh."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from curvbench.core.errors import lookup
from curvbench.curvature import tangent
from curvbench.curvature.curv_gt import TangentGT
from curvbench.layers.geometry import Geometry, invariant
from curvbench.layers.intrinsic import IntrinsicChannels
from curvbench.layers.network import Need


class LocalCurvGT(TangentGT):
    """`curv-gt` for unseen shapes: its tensor fields are functions of the curvature.

    `transport` is "parallel", "projection" or "none", to test what parallel transport is worth.
    """

    needs: ClassVar[tuple[Need, ...]] = ("mesh", "orientation")
    paper_size: ClassVar[Mapping[str, Any]] = {"width": 9, "heads": 3, "layers": 2}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        in_vectors: Sequence = (),
        out_vectors: Sequence = (),
        width: int = 24,
        layers: int = 4,
        heads: int = 4,
        transport: str = "parallel",
    ) -> None:
        lookup("transport", transport, tangent.TRANSPORTS)
        channels = IntrinsicChannels(in_channels, out_channels, in_vectors, out_vectors)
        super().__init__(channels, width, layers, heads)
        self.attend = nn.ModuleList(LocalMixer(width, heads, transport) for _ in range(layers))


class LocalMixer(nn.Module):
    """Each tensor is (a + bJ) + (c + dJ)S, for the quarter turn J and the shape operator's
    trace-free part S. The numbers a to d depend on the mean and the Gaussian curvature."""

    def __init__(self, width: int, heads: int, transport: str) -> None:
        super().__init__()
        self.transport = transport
        self.potentials = nn.Linear(width, heads, bias=False)
        coefficients = torch.randn(3, 12, heads) / 10
        coefficients[:, 0] = torch.randn(3, heads)  # They start near multiples of the identity.
        self.coefficients = nn.Parameter(coefficients)
        self.gate_bias = nn.Parameter(torch.zeros(heads))
        self.project = nn.Linear(3 * heads, width)

    def carry(self, h: Tensor, fields: Tensor | None, geometry: Geometry) -> tuple[Tensor, Tensor]:
        """As `CurvatureAwareMixer.carry`."""
        tensors = torch.einsum("tkh,kabv->tabvh", self.coefficients, geometry.derived(_tensors))
        vectors = tangent.gradients(self.potentials(h).mT, geometry)
        vectors = vectors if fields is None else vectors + fields
        vectors = tangent.attend(vectors, tensors, self.gate_bias, geometry, self.transport)
        return self.project(tangent.in_space(vectors, geometry).transpose(0, 1)), vectors


@invariant
def _tensors(geometry: Geometry) -> Tensor:
    """(12, 2, 2, vertex): I, J, S and JS, each times 1, H and K. All are bounded."""
    radius = math.sqrt(geometry.mesh.area / (4 * math.pi))
    most, least = radius * geometry.principal_curvatures.T
    x, y = torch.einsum("vax,vx->av", geometry.frames, geometry.principal_directions[:, 0])
    cos, sin = torch.tanh((most - least) / 2) * torch.stack([x * x - y * y, 2 * x * y])
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    identity, turn = [one, zero, zero, one], [zero, -one, one, zero]
    entries = [*identity, *turn, cos, sin, sin, -cos, -sin, cos, cos, sin]
    factors = torch.stack([one, torch.tanh((most + least) / 2), torch.tanh(most * least)])
    return (factors[:, None] * torch.stack(entries)).view(12, 2, 2, -1)
