"""Linear layers and layer norm for few channels at many points.

Shapes, parameters and values are the usual ones. But results lie in memory channel by channel, as
elementwise operations then leave them, so that torch's inner loops run over the points. With nine
channels that is about three times as fast, and with many it is no slower.
"""

from torch import Tensor, nn
from torch.nn.functional import batch_norm


class NarrowLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return narrow_linear(x, self.weight, self.bias)


def narrow_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    products = weight @ _by_channel(x)
    return _shaped_like(x, products if bias is None else products.add_(bias[:, None]))


def narrow_layer_norm(x: Tensor) -> Tensor:
    """Without scale and shift, which a linear layer after it makes needless."""
    # With channels for its batch and points for its channels, batch norm is layer norm.
    return _shaped_like(x, batch_norm(_by_channel(x).contiguous(), None, None, training=True))


def narrow_mlp(fan_in: int, width: int, fan_out: int) -> nn.Sequential:
    return nn.Sequential(NarrowLinear(fan_in, width), nn.SiLU(), NarrowLinear(width, fan_out))


def _by_channel(x: Tensor) -> Tensor:
    return x.movedim(-1, 0).flatten(1)


def _shaped_like(x: Tensor, rows: Tensor) -> Tensor:
    return rows.unflatten(1, x.shape[:-1]).movedim(0, -1)
