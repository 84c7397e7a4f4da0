from collections.abc import Mapping
from typing import Any, ClassVar

from curvbench.layers.network import Network
from curvbench.layers.softmax_free import SoftmaxFreeEncoder


class GalerkinTransformer(SoftmaxFreeEncoder, Network):
    """Attention with no softmax, and with keys and values normalised: Z = Q LN(K)ᵀ LN(V) / N.

    Vertex areas stand for 1/N. The paper's convolutional resampling and spectral decoder need a
    grid, so here the lift and the decoder are pointwise.

    Cao, Choose a Transformer: Fourier or Galerkin, 2021.
    """

    paper_size: ClassVar[Mapping[str, Any]] = {"width": 128, "layers": 6, "heads": 4}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        width: int = 32,
        layers: int = 3,
        heads: int = 1,
    ) -> None:
        super().__init__(in_channels, out_channels, width, layers, heads, "galerkin")
