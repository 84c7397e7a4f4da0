"""A network in the precision of its input, and on that input's device."""

from itertools import chain

import torch
from torch import Tensor, nn
from torch.func import functional_call

from curvbench.layers.geometry import Geometry


def called(network: nn.Module, x: Tensor, geometry: Geometry) -> Tensor:
    """The weights are cast for this call alone, so an earlier call keeps its gradients."""
    state = dict(chain(network.named_parameters(), network.named_buffers()))
    if all(w.device == x.device and _dtype_of(w, x) == w.dtype for w in state.values()):
        return network(x, geometry)
    cast = {name: w.to(x.device, _dtype_of(w, x)) for name, w in state.items()}
    return functional_call(network, cast, (x, geometry))


def _dtype_of(weight: Tensor, x: Tensor) -> torch.dtype:
    if weight.is_complex():
        return torch.complex128 if x.dtype == torch.float64 else torch.complex64
    return x.dtype if weight.is_floating_point() else weight.dtype
