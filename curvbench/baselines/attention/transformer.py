from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn

from curvbench.layers.blocks import TransformerBlock, mlp, with_positions
from curvbench.layers.geometry import Geometry
from curvbench.layers.heads import head_width, merge_heads, split_heads
from curvbench.layers.network import Network


class Transformer(Network):
    """Softmax attention between every two vertices: Z = softmax(QKᵀ/√d) V.

    Its time grows with the square of the vertices. Its memory does not, where torch has a fused
    kernel. Blocks normalise before they mix, and positions enter through the lift.

    Vaswani et al., Attention Is All You Need, 2017.
    """

    paper_size: ClassVar[Mapping[str, Any]] = {"width": 128, "layers": 8, "heads": 8}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        width: int = 32,
        layers: int = 3,
        heads: int = 1,
    ) -> None:
        super().__init__()
        self.lift = mlp(in_channels + 3, 2 * width, width)
        self.blocks = nn.Sequential(
            *(TransformerBlock(FullAttention(width, heads), width, 2) for _ in range(layers))
        )
        self.project = nn.Linear(width, out_channels)

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        return self.project(self.blocks(self.lift(with_positions(x, geometry))))


class FullAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.projections = nn.Linear(width, 3 * heads * head_width(width, heads))
        self.out = nn.Linear(width, width)

    def forward(self, h: Tensor) -> Tensor:
        queries, keys, values = split_heads(self.projections(h), 3 * self.heads).chunk(3, dim=1)
        mixed = nn.functional.scaled_dot_product_attention(queries, keys, values)
        return self.out(merge_heads(mixed))
