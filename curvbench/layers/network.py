"""What a network tells the harness about itself."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from torch import nn

Need = Literal["points", "mesh", "orientation", "grid", "sphere", "fixed-mesh"]


class Network(nn.Module):
    """The base of the built-in networks. A user's `nn.Module` may set the same attributes.

    A network is built as `cls(in_channels=…, out_channels=…, **size)`, with `geometry=…` too if
    it needs a fixed mesh, and maps x (batch, vertex, channel) and a `Geometry` to
    (batch, vertex, out_channels). Its constructor's defaults are its size for the `cpu` budget.
    """

    needs: ClassVar[tuple[Need, ...]] = ("points",)
    paper_size: ClassVar[Mapping[str, Any]] = {}
    # What the flat benchmarks change in the "cpu" size, and in the "paper" size.
    flat_sizes: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
