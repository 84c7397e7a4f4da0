"""A network in the precision of its input, and on that input's device."""

from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from curvbench.layers.geometry import Geometry


class Rounded(Geometry):
    """In any precision it has the values of training, so that ties between neighbours stay."""

    def tensor(self, array: np.ndarray) -> Tensor:
        return super().tensor(array.astype(np.float32) if array.dtype.kind == "f" else array)


def called(network: nn.Module, x: Tensor, geometry: Geometry) -> Tensor:
    """The weights are cast for this call alone, so an earlier call keeps its gradients."""
    state = dict(chain(network.named_parameters(), network.named_buffers()))
    if all(w.device == x.device and _dtype_of(w, x) == w.dtype for w in state.values()):
        return network(x, geometry)
    return functional_call(network, {name: _cast(w, x) for name, w in state.items()}, (x, geometry))


def _cast(weight: Tensor, x: Tensor) -> Tensor:
    """A layer may ask for a parameter as such."""
    cast = weight.to(x.device, _dtype_of(weight, x))
    is_frozen = isinstance(weight, nn.Parameter) and not weight.requires_grad
    return nn.Parameter(cast, requires_grad=False) if is_frozen else cast


def _dtype_of(weight: Tensor, x: Tensor) -> torch.dtype:
    if weight.is_complex():
        return torch.complex128 if x.dtype == torch.float64 else torch.complex64
    return x.dtype if weight.is_floating_point() else weight.dtype
