"""`nn.Linear` and `nn.LayerNorm` for few channels at many points.

Shapes, parameters and values are the usual ones. But results lie in memory channel by channel, as
elementwise operations then leave them, so that torch's inner loops run over the points. With nine
channels that is about three times as fast, and with many it is no slower.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm


class NarrowLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        rows = _by_channel(x)
        if self.bias is None:
            return _shaped_like(x, self.weight @ rows)
        return _shaped_like(x, torch.addmm(self.bias[:, None], self.weight, rows))


class NarrowLayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        # With channels for its batch and points for its channels, batch norm is layer norm.
        rows = batch_norm(_by_channel(x).contiguous(), None, None, training=True, eps=self.eps)
        return _shaped_like(x, torch.addcmul(self.bias[:, None], self.weight[:, None], rows))


def narrow_mlp(fan_in: int, width: int, fan_out: int) -> nn.Sequential:
    return nn.Sequential(NarrowLinear(fan_in, width), nn.SiLU(), NarrowLinear(width, fan_out))


def _by_channel(x: Tensor) -> Tensor:
    return x.movedim(-1, 0).flatten(1)


def _shaped_like(x: Tensor, rows: Tensor) -> Tensor:
    return rows.unflatten(1, x.shape[:-1]).movedim(0, -1)
