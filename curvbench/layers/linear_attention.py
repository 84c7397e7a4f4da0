"""Attention between all points, at a cost linear in their number."""

import torch
from torch import Tensor, nn

from curvbench.layers.heads import head_width, merge_heads, split_heads


def linear_attention(
    queries: Tensor, keys: Tensor, values: Tensor, mass: Tensor | None = None
) -> Tensor:
    """Σⱼ mⱼ (qᵢ·kⱼ) vⱼ / Σⱼ mⱼ (qᵢ·kⱼ), for positive q and k.

    Queries are (…, query, channel), keys and values (…, point, channel), and the mass (point,).
    With the mass the sums are integrals, so the result does not depend on how points are spread.
    """
    if mass is not None:
        keys = keys * (mass / mass.mean())[:, None]
    normaliser = queries @ keys.sum(-2)[..., None]
    return queries @ (keys.mT @ values) / normaliser.clamp(min=torch.finfo(keys.dtype).eps)


class LinearAttention(nn.Module):
    """Attention between all points, at a cost that is linear in their number.

    It computes zᵢ = qᵢ + Σⱼ mⱼ (qᵢ·kⱼ) vⱼ / Σⱼ mⱼ (qᵢ·kⱼ), with q and k softmaxed over each head's
    channels. The heads lie side by side, and there is no output projection.

    Hao et al., GNOT: A General Neural Operator Transformer for Operator Learning, 2023.

    Args:
        width: The number of input channels.
        out_width: The number of output channels. The default is `width`.
        heads: The number of heads, which must divide `out_width`.
    """

    def __init__(self, width: int, out_width: int | None = None, *, heads: int = 1) -> None:
        super().__init__()
        out_width = width if out_width is None else out_width
        self.heads = heads
        self.query = nn.Linear(width, heads * head_width(out_width, heads))
        self.key = nn.Linear(width, out_width)
        self.value = nn.Linear(width, out_width)

    def forward(
        self, h: Tensor, context: Tensor | None = None, mass: Tensor | None = None
    ) -> Tensor:
        """From `h` (batch, query, width) to (batch, query, out_width).

        Keys and values come from `context` (batch, point, width) if it is given. With `mass`
        (point,), such as `geometry.mass`, the sums are integrals.
        """
        context = h if context is None else context
        queries = split_heads(self.query(h), self.heads).softmax(-1)
        keys = split_heads(self.key(context), self.heads).softmax(-1)
        values = split_heads(self.value(context), self.heads)
        return merge_heads(queries + linear_attention(queries, keys, values, mass))
