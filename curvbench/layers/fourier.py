"""The Fourier layer on a periodic grid of any dimension. Fields are (batch, *grid, channel).

Li et al., Fourier Neural Operator for Parametric Partial Differential Equations, 2021.
"""

from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor, nn

from curvbench.core.errors import CurvbenchError
from curvbench.layers.precision import without_autocast


class SpectralConvolution(nn.Module):
    """F⁻¹(R · Fv), with one complex channel matrix R(k) for each k with every |kᵢ| < `modes`.

    A real field has v̂(−k) = conj v̂(k), so the last component of k is never negative.
    Coefficients are means over the grid, and so mean the same at any resolution.
    """

    wave_vectors: Tensor  # (mode, axis)

    def __init__(self, width: int, modes: int, dimension: int) -> None:
        super().__init__()
        self.modes = modes
        axes = [range(1 - modes, modes)] * (dimension - 1) + [range(modes)]
        self.register_buffer("wave_vectors", torch.tensor(list(product(*axes))), persistent=False)
        # Real and imaginary parts stand on the last axis, since safetensors holds no complex type.
        self.weight = nn.Parameter(torch.empty(len(self.wave_vectors), width, width, 2))
        nn.init.normal_(self.weight, std=0.5 / width)

    def forward(self, v: Tensor) -> Tensor:
        return self.to_grid(self.mix(self.to_modes(v)), v.shape[1:-1])

    def mix(self, coefficients: Tensor) -> Tensor:
        """R(k) v̂(k): complex (batch, mode, channel) in and out."""
        return torch.einsum("bki,kio->bko", coefficients, torch.view_as_complex(self.weight))

    @without_autocast
    def to_modes(self, v: Tensor) -> Tensor:
        v = v.contiguous()  # MKL refuses some strides.
        spectrum = torch.fft.rfftn(v, dim=self._axes(v.shape[1:-1]), norm="forward")
        return spectrum[:, *self.wave_vectors.T]

    def to_grid(self, coefficients: Tensor, grid_shape: Sequence[int]) -> Tensor:
        axes = self._axes(grid_shape)
        batch, _, width = coefficients.shape
        spectrum = coefficients.new_zeros(batch, *grid_shape[:-1], grid_shape[-1] // 2 + 1, width)
        spectrum[:, *self.wave_vectors.T] = coefficients
        # The weights do not keep v̂(−k) = conj v̂(k) where k's last component is zero, and CUDA's
        # real transform is undefined without that. So the last axis goes alone, with a real mean.
        if len(axes) > 1:
            spectrum = torch.fft.ifftn(spectrum, dim=axes[:-1], norm="forward")
        mean, waves = spectrum[..., :1, :], spectrum[..., 1:, :]
        spectrum = torch.cat([mean.real.to(waves.dtype), waves], dim=-2)
        return torch.fft.irfft(spectrum, n=grid_shape[-1], dim=-2, norm="forward")

    def _axes(self, grid_shape: Sequence[int]) -> tuple[int, ...]:
        if min(grid_shape) < 2 * self.modes - 1:
            raise CurvbenchError(
                f"{self.modes} Fourier modes need at least {2 * self.modes - 1} grid points along "
                f"each axis, but the grid is {tuple(grid_shape)}. Use fewer modes or a finer grid."
            )
        return tuple(range(1, len(grid_shape) + 1))


class FourierLayer(nn.Module):
    """v ← σ(Wv + F⁻¹(R · Fv))."""

    def __init__(self, width: int, modes: int, dimension: int) -> None:
        super().__init__()
        self.pointwise = nn.Linear(width, width)
        self.spectral = SpectralConvolution(width, modes, dimension)

    def forward(self, v: Tensor) -> Tensor:
        return nn.functional.gelu(self.pointwise(v) + self.spectral(v))
