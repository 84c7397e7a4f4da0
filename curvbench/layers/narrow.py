"""Linear layers and layer norm for few channels at many points.

Shapes, parameters and values are the usual ones. But results lie in memory channel by channel, as
elementwise operations then leave them, so that torch's inner loops run over the points. With nine
channels that is about three times as fast, and with many it is no slower.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import layer_norm

from curvbench.core.arrays import Floats
from curvbench.layers.spans import arrays, keep_rolled, read, sqrt, suit_loops, write
from curvbench.solvers.linalg.simd import WIDTH, compiled, zero

EPSILON = 1e-5  # torch's own


class NarrowLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return narrow_linear(x, self.weight, self.bias)


def narrow_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    products = weight @ _by_channel(x)
    return _shaped_like(x, products if bias is None else products.add_(bias[:, None]))


def narrow_layer_norm(x: Tensor) -> Tensor:
    """Without scale and shift, which a linear layer after it makes needless."""
    if suit_loops(x):
        return _shaped_like(x, _Normalise.apply(_by_channel(x)))
    return layer_norm(x, x.shape[-1:], eps=EPSILON)


def narrow_mlp(fan_in: int, width: int, fan_out: int) -> nn.Sequential:
    return nn.Sequential(NarrowLinear(fan_in, width), nn.SiLU(), NarrowLinear(width, fan_out))


def _by_channel(x: Tensor) -> Tensor:
    return x.movedim(-1, 0).flatten(1)


def _shaped_like(x: Tensor, rows: Tensor) -> Tensor:
    return rows.unflatten(1, x.shape[:-1]).movedim(0, -1)


class _Normalise(torch.autograd.Function):
    """Layer norm on (channel, point)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y, scales = x.new_empty(x.shape), x.new_empty(x.shape[1])
        _normalise(*arrays(x, y, scales))
        ctx.save_for_backward(y, scales)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        for_x = grad.new_empty(grad.shape)
        _normalise_backward(*arrays(*ctx.saved_tensors, grad, for_x))
        return for_x


@compiled
def _normalise(x: Floats, y: Floats, scales: Floats) -> None:
    for point in range(0, x.shape[1], WIDTH):
        mean = squares = zero(x)
        for c in range(len(x)):
            keep_rolled()
            mean += read(x, (c, point))
        mean /= len(x)
        for c in range(len(x)):
            keep_rolled()
            deviation = read(x, (c, point)) - mean
            squares += deviation * deviation
        scale = 1 / sqrt(squares / len(x) + EPSILON)
        write(scales, (point,), scale)
        for c in range(len(x)):
            keep_rolled()
            write(y, (c, point), scale * (read(x, (c, point)) - mean))


@compiled
def _normalise_backward(y: Floats, scales: Floats, grad: Floats, for_x: Floats) -> None:
    for point in range(0, y.shape[1], WIDTH):
        along_ones = along_y = zero(y)
        for c in range(len(y)):
            keep_rolled()
            along_ones += read(grad, (c, point))
            along_y += read(grad, (c, point)) * read(y, (c, point))
        for c in range(len(y)):
            keep_rolled()
            removed = (along_ones + along_y * read(y, (c, point))) * (1 / len(y))
            write(for_x, (c, point), read(scales, (point,)) * (read(grad, (c, point)) - removed))
