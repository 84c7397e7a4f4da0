from collections.abc import Mapping
from itertools import product
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from curvbench.core.errors import CurvbenchError
from curvbench.layers.blocks import mlp, with_positions
from curvbench.layers.fourier import FourierLayer, SpectralConvolution
from curvbench.layers.geometry import Geometry
from curvbench.layers.network import Network
from curvbench.layers.precision import without_autocast

FILL = 0.7  # the share of the periodic box that the shape spans at first: its ends stay apart
OCTAVES = 3  # of the sines and cosines from which the deformation is learned
# Of each pair k and −k with components up to 2, one.
CODE_WAVES = [k for k in product(range(-2, 3), repeat=3) if k > (0, 0, 0)]
CODE_SIZE = 2 * len(CODE_WAVES)


class GeoFNO(Network):
    """A Fourier neural operator on a learned deformation ξ of the surface into a periodic box.

    v̂(k) = Σⱼ μⱼ v(xⱼ) exp(−2πi k·ξ(xⱼ)) carries the input to a grid, Fourier layers follow, and
    the inverse sum is taken at ξ(x). The weights μ are vertex areas. A closed surface has no flat
    chart, so the box has three dimensions. The published one has two, as has the `paper` size on
    the flat benchmarks.

    The deformation also sees a code of the whole shape, except in revision 1. The authors take the
    numbers that generated it; here it is Σⱼ μⱼ exp(−2πi k·xⱼ), which any shape has.

    Li et al., Fourier Neural Operator with Learned Deformations for PDEs on General Geometries,
    2023.
    """

    paper_size: ClassVar[Mapping[str, Any]] = {"width": 32, "layers": 5, "modes": 5, "grid": 12}
    flat_sizes: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": {"dimension": 2, "modes": 12, "grid": 40}
    }

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        width: int = 10,
        layers: int = 3,
        modes: int = 3,
        grid: int = 8,
        dimension: int = 3,
        revision: int = 2,
    ) -> None:
        super().__init__()
        if dimension not in (1, 2, 3) or layers < 2:
            raise CurvbenchError(
                f"Geo-FNO needs a dimension of 1, 2 or 3 and at least 2 layers, one into its grid "
                f"and one out, not dimension={dimension} and layers={layers}."
            )
        self.grid_shape = (grid,) * dimension
        self.sees_shape = revision > 1
        self.deformation = mlp(3 + 6 * OCTAVES + self.sees_shape * CODE_SIZE, 32, 32, dimension)
        self.lift = nn.Linear(in_channels + 3, width)
        self.enter = SpectralConvolution(width, modes, dimension)
        self.enter_bias = nn.Linear(dimension, width)
        self.layers = nn.Sequential(
            *(FourierLayer(width, modes, dimension) for _ in range(layers - 2))
        )
        self.leave = SpectralConvolution(width, modes, dimension)
        self.leave_bias = nn.Linear(3, width)
        self.project = mlp(width, 4 * width, out_channels)

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        positions = geometry.unit_positions
        waves = plane_waves(self.deform(geometry), self.enter.wave_vectors)
        v = self.lift(with_positions(x, geometry))
        coefficients = self.enter.mix(fourier_sum(v, waves, geometry.weights))
        v = self.enter.to_grid(coefficients, self.grid_shape)
        v = self.layers(nn.functional.gelu(v + self.enter_bias(self._grid_positions(v))))
        coefficients = self.leave.mix(self.leave.to_modes(v))
        v = inverse_fourier_sum(coefficients, waves, self.leave.wave_vectors)
        return self.project(v + self.leave_bias(positions))

    def deform(self, geometry: Geometry) -> Tensor:
        """ξ (vertex, axis), in periods of the box: the first coordinates, and a correction."""
        positions = geometry.unit_positions
        angles = torch.cat([torch.pi * 2**octave / 2 * positions for octave in range(OCTAVES)], -1)
        features = [positions, angles.cos(), angles.sin()]
        if self.sees_shape:
            features.append(geometry.derived(_shape_code).expand(len(positions), -1))
        shift = self.deformation(torch.cat(features, dim=-1))
        return 0.5 + FILL / 2 * (positions[:, : shift.shape[1]] + 0.1 * shift)

    def _grid_positions(self, like: Tensor) -> Tensor:
        axes = [
            torch.arange(size, dtype=like.dtype, device=like.device) / size
            for size in self.grid_shape
        ]
        return torch.stack(torch.meshgrid(axes, indexing="ij"), dim=-1)


def _shape_code(geometry: Geometry) -> Tensor:
    waves = plane_waves(geometry.unit_positions / 2, torch.tensor(CODE_WAVES))
    return geometry.weights @ waves / geometry.weights.sum()


@without_autocast
def plane_waves(points: Tensor, wave_vectors: Tensor) -> Tensor:
    """(point, 2 · mode): every cos 2πk·ξ, then every −sin 2πk·ξ."""
    angles = -2 * torch.pi * points @ wave_vectors.T.to(points)
    return torch.cat([angles.cos(), angles.sin()], dim=-1)


@without_autocast
def fourier_sum(v: Tensor, waves: Tensor, mass: Tensor) -> Tensor:
    """(batch, point, channel) to complex (batch, mode, channel)."""
    real, imaginary = (waves.T @ (v * (mass / mass.sum())[:, None])).chunk(2, dim=1)
    return torch.complex(real, imaginary)


def inverse_fourier_sum(coefficients: Tensor, waves: Tensor, wave_vectors: Tensor) -> Tensor:
    """The real field with these modes, and the conjugates that a real transform leaves out."""
    coefficients = coefficients * (1 + (wave_vectors[:, -1:] > 0))
    return waves @ torch.cat([coefficients.real, coefficients.imag], dim=1)
