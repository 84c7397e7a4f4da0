"""Our own model: a learned divergence and learned stencils, beside attention over the surface.

Hidden states are (vertex, batch, width). The operators take (vertex, channel, batch).
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from curvbench.core.errors import CurvbenchError
from curvbench.curvature.calculus import Calculus
from curvbench.curvature.stencils import ShapeCodes, ShapeEncoder, differences, second_differences
from curvbench.layers.blocks import length_unit, mlp
from curvbench.layers.geometry import Geometry
from curvbench.layers.linear_attention import LinearAttention
from curvbench.layers.network import Need, Network

M = TypeVar("M", bound=nn.Module)


class _Surface(NamedTuple):
    geometry: Geometry
    unit: float
    calculus: Calculus
    codes: ShapeCodes


class _Flux(nn.Module):
    """Diffuses s + div(κ∇p), with the source s, potential p and κ = a + b|∇p| read from h.

    The mesh's errors are learned too: factors on each vertex's area and each face's κ, and a
    stencil of second differences.
    """

    def __init__(self, width: int, channels: int, shape_width: int) -> None:
        super().__init__()
        self.sizes = [channels, channels, channels // 2]
        self.fields = nn.Linear(width, sum(self.sizes))
        self.conductivity = _faint(nn.Linear(width, 2 * channels))
        with torch.no_grad():  # Channels start as κ = 1 and κ = |∇p| by turns.
            odd = torch.arange(channels) % 2
            self.conductivity.bias.copy_(torch.cat([1 - odd, odd]))
        self.factors = _faint(nn.Linear(shape_width, 2 * channels, bias=False))
        self.stencil = _faint(nn.Linear(shape_width, 2 * channels, bias=False))
        self.merge = nn.Linear(channels, width, bias=False)

    def forward(self, h: Tensor, surface: _Surface) -> Tensor:
        geometry, unit, calculus, codes = surface
        source, p, boundary_values = _swap(self.fields(h)).split(self.sizes, dim=1)
        p, coefficients = p.contiguous(), _swap(self.conductivity(h))
        area_factor, face_factor = (1 + self.factors(codes.vertices))[..., None].chunk(2, dim=1)

        on_faces, on_vertices = calculus.face_gradient(p), calculus.vertex_gradient(p)
        slopes = _length(on_vertices)
        # A sliver's own gradient has no bound, but its corners' gradients, averaged by area, have.
        face_slopes = torch.minimum(_length(on_faces), 2 * calculus.face_mean(slopes))
        kappa = _conductivity(calculus.face_mean(coefficients), face_slopes)
        flux = (kappa * calculus.face_mean(face_factor))[:, None] * on_faces

        alpha, beta = self.stencil(codes.edges).chunk(2, dim=1)
        error = second_differences(alpha, beta, p, on_vertices, geometry, unit)
        correction = _conductivity(coefficients, slopes) * error

        load = calculus.areas * area_factor * source + calculus.divergence(flux) + correction
        return self.merge(_swap(calculus.diffuse(load, boundary_values)))


class _GlobalLocal(nn.Module):
    """Learned stencils, diffused, beside linear attention weighted by mass.

    A stencil's raw output would amplify a checkerboard, and rollouts would blow up.
    """

    def __init__(self, width: int, channels: int, shape_width: int) -> None:
        super().__init__()
        self.sizes = [channels, 2 * channels]
        self.fields = nn.Linear(width, sum(self.sizes), bias=False)
        self.factors = _faint(nn.Linear(shape_width, channels, bias=False))
        self.stencil = nn.Linear(shape_width, 2 * channels, bias=False)
        self.merge_near = nn.Linear(channels, width, bias=False)
        self.far = LinearAttention(width, 2 * channels)
        self.merge_far = _faint(nn.Linear(2 * channels, width, bias=False))

    def forward(self, h: Tensor, surface: _Surface) -> Tensor:
        geometry, _, calculus, codes = surface
        own, sent = _swap(self.fields(h)).split(self.sizes, dim=1)
        own = own * (1 + self.factors(codes.vertices))[..., None]
        heard = differences(self.stencil(codes.edges) / 3, sent.contiguous(), geometry)
        load = calculus.areas * (own + heard.unflatten(1, (2, -1)).sum(1))
        near = calculus.diffuse(load, own[:, : own.shape[1] // 2])
        far = self.far(h.transpose(0, 1).contiguous(), mass=geometry.weights).transpose(0, 1)
        return self.merge_near(_swap(near)) + self.merge_far(far)


class Curvformer(Network):
    """A learned divergence and stencils learned from local shape, beside linear attention.

    Its weights do not depend on the mesh, nor its output on frames, vertex order or rigid motion.
    Lengths count in one `unit`, √area / 4π of the first shape that it trains on, which is saved
    with the weights: a larger shape is then a different problem, as it is for the equation.
    `diffusion_time` is in that unit squared.
    """

    needs: ClassVar[tuple[Need, ...]] = ("mesh", "orientation")
    paper_size: ClassVar[Mapping[str, Any]] = {
        "width": 32,
        "channels": 8,
        "layers": 4,
        "shape_width": 64,
    }
    unit: Tensor

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        width: int = 16,
        channels: int = 4,
        layers: int = 2,
        shape_width: int = 24,
        diffusion_time: float = 0.2,
    ) -> None:
        super().__init__()
        if channels < 2 or not 0 < diffusion_time < math.inf:
            raise CurvbenchError(
                f"Got channels={channels} and diffusion_time={diffusion_time}. "
                "curvformer needs at least 2 channels and a positive time."
            )
        self.diffusion_time = diffusion_time
        self.register_buffer("unit", torch.zeros(()))
        self.shape = ShapeEncoder(shape_width)
        self.lift = nn.Linear(in_channels, width)
        self.react = mlp(2 * in_channels, width, width)
        _faint(self.react[-1])
        sizes = width, channels, shape_width
        self.blocks = nn.ModuleList([_Flux(*sizes), *(_GlobalLocal(*sizes) for _ in range(layers))])
        self.project = nn.Linear(width, out_channels)

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        unit = length_unit(self.unit, geometry, self.training)
        calculus = geometry.derived(Calculus, unit, self.diffusion_time)
        surface = _Surface(geometry, unit, calculus, self.shape(geometry, unit))
        x = x.transpose(0, 1).contiguous()
        slopes = _length(calculus.vertex_gradient(x))
        h = self.lift(x) + self.react(torch.cat([x, slopes.log1p()], dim=-1))
        for block in self.blocks:
            h = h + block(h, surface)
        return self.project(h).transpose(0, 1)


def _conductivity(coefficients: Tensor, slopes: Tensor) -> Tensor:
    a, b = coefficients.chunk(2, dim=1)
    return a + b * slopes


def _length(vectors: Tensor) -> Tensor:
    """Rounded off at zero, where a length has no derivative."""
    return ((vectors * vectors).sum(1) + 1e-4).sqrt()


def _swap(x: Tensor) -> Tensor:
    """Between (vertex, batch, channel) and (vertex, channel, batch)."""
    return x.transpose(1, 2).contiguous()


def _faint(layer: M) -> M:
    """The layer at a tenth of its usual initial weights: a correction should start small."""
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.div_(10)
    return layer
