"""Spectral convolutions for a grid of any size: the modes that it cannot hold are dropped.

With few modes, a product with the waves themselves is faster than an FFT, which finds them all.
Fields are (batch, row, column, channel).
"""

import torch
from torch import Tensor

from curvbench.layers.fourier import SpectralConvolution
from curvbench.layers.precision import without_autocast


class GridConvolution(SpectralConvolution):
    """F⁻¹(R · Fv) along rows and columns at once."""

    def __init__(self, width: int, modes: int) -> None:
        super().__init__(width, modes, dimension=2)

    @without_autocast
    def forward(self, v: Tensor) -> Tensor:
        rows, columns = v.shape[1:3]
        m, n = _held(self.modes, rows), _held(self.modes, columns)
        down, across = _waves(1 - m, m, rows, v), _waves(0, n, columns, v)
        weight = torch.view_as_complex(self.weight).unflatten(0, (-1, self.modes))
        weight = weight[self.modes - m : self.modes + m - 1, :n]
        coefficients = down.conj() / rows @ _analyse(v, across).flatten(2)
        coefficients = torch.einsum("bkli,klio->bklo", coefficients.unflatten(2, (n, -1)), weight)
        return _synthesise((down.T @ coefficients.flatten(2)).unflatten(2, (n, -1)), across)


class AxisConvolution(SpectralConvolution):
    """F⁻¹(R · Fv) along one axis of v: 1 from row to row, or 2 from column to column."""

    def __init__(self, width: int, modes: int, axis: int) -> None:
        super().__init__(width, modes, dimension=1)
        self.axis = axis

    @without_autocast
    def forward(self, v: Tensor) -> Tensor:
        axis, size = self.axis, v.shape[self.axis]
        waves = _waves(0, _held(self.modes, size), size, v)
        weight = torch.view_as_complex(self.weight)[: len(waves)]
        coefficients = _analyse(v.flatten(axis + 1), waves).unflatten(-1, (-1, v.shape[-1]))
        coefficients = torch.einsum("...kji,kio->...kjo", coefficients, weight)
        return _synthesise(coefficients.flatten(-2), waves).view(v.shape)


def _held(modes: int, size: int) -> int:
    return min(modes, (size + 1) // 2)


def _waves(start: int, stop: int, size: int, like: Tensor) -> Tensor:
    """exp(2πi kj / size), as (k, j)."""
    k = torch.arange(start, stop, dtype=like.dtype, device=like.device)
    j = torch.arange(size, dtype=like.dtype, device=like.device)
    return torch.exp(2j * torch.pi / size * k.outer(j))


def _analyse(v: Tensor, waves: Tensor) -> Tensor:
    """Real (…, point, channel) to complex (…, mode, channel), in real arithmetic."""
    parts = torch.cat([waves.real, -waves.imag]) / v.shape[-2] @ v
    return torch.complex(*parts.chunk(2, dim=-2))


def _synthesise(coefficients: Tensor, waves: Tensor) -> Tensor:
    """The real field with these modes k ≥ 0: each but the first stands for its conjugate too."""
    waves = torch.cat([waves[:1], 2 * waves[1:]])
    parts = torch.cat([coefficients.real, coefficients.imag], dim=-2)
    return torch.cat([waves.real, -waves.imag]).T @ parts
