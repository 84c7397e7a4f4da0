from collections.abc import Mapping
from typing import Any, ClassVar

from curvbench.layers.network import Network
from curvbench.layers.softmax_free import SoftmaxFreeEncoder


class FourierTransformer(SoftmaxFreeEncoder, Network):
    """Attention with no softmax, and normalised queries and keys: Z = LN(Q) LN(K)ᵀ V / N√d.

    Here d is a head's width, and revision 1 lacks that factor. The product is taken from the right,
    which gives the paper's result at linear cost. Vertex areas stand for 1/N, and the decoder is
    pointwise, since the paper's spectral one needs a grid.

    Cao, Choose a Transformer: Fourier or Galerkin, 2021.
    """

    paper_size: ClassVar[Mapping[str, Any]] = {"width": 96, "layers": 4, "heads": 1}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        width: int = 32,
        layers: int = 3,
        heads: int = 1,
        revision: int = 2,
    ) -> None:
        super().__init__(in_channels, out_channels, width, layers, heads, "fourier", revision > 1)
