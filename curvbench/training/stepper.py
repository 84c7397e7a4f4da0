"""A network as one differentiable step, from physical inputs to the next frame."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from curvbench.core.arrays import Floats, Indices
from curvbench.datasets.inputs import Inputs
from curvbench.datasets.shapes import Domain
from curvbench.layers.geometry import Geometry
from curvbench.layers.rotated import RotatedGeometry
from curvbench.training.devices import deterministic_if_possible, uploaded
from curvbench.training.geometries import Geometries
from curvbench.training.scaling import Guide, Scaling, unguided

Call = Callable[[Tensor, Geometry], Tensor]


class Stepper:
    """States stay in float64, so that a small change on a large offset is not lost."""

    network: nn.Module

    def __init__(self, scaling: Scaling, device: torch.device, guide: Guide = unguided) -> None:
        self.scaling, self.device, self.guide = scaling, device, guide
        self.geometry = Geometries(device)

    def output(
        self, inputs: Inputs, rotation: Floats | None = None, call: Call | None = None
    ) -> Tensor:
        """The scaled change, from guided inputs that hold tensors. `call` stands for the network.

        With a `rotation` the network sees the shape and its vectors turned, and its own vectors
        are turned back. No loss can tell that from turning the truth.
        """
        return self.of_scaled(self.scaling.encode(inputs), inputs.domain, rotation, call)

    def of_scaled(
        self, x: Tensor, domain: Domain, rotation: Floats | None, call: Call | None
    ) -> Tensor:
        parts = self.parts_of(domain)
        called = partial(self._called, self.network if call is None else call, rotation)
        if not parts[1:]:
            return called(x, domain)
        outputs = [called(x[:, some], domain.subset(some)) for some in parts]
        return torch.cat(outputs, dim=1)[:, np.concatenate(parts).argsort()]

    def parts_of(self, domain: Domain) -> list[Indices]:
        """The vertices, in random clouds of the size that the network was trained on."""
        count = len(domain.mass)
        if count <= (most := int(self.scaling.points.min(initial=count))):
            return [np.zeros(0, int)]
        return np.array_split(np.random.default_rng(0).permutation(count), -(-count // most))

    def _called(self, call: Call, rotation: Floats | None, x: Tensor, domain: Domain) -> Tensor:
        geometry = self.geometry(domain)
        x = x.to(geometry.dtype).contiguous()
        if rotation is None:
            return deterministic_if_possible(lambda: call(x, geometry))
        turned = RotatedGeometry(geometry, rotation)
        before, after = (self.scaling.like(x, name) for name in ("in_vectors", "out_vectors"))
        output = call(_turn(x, before, turned.rotation), turned)
        return _turn(output, after, turned.rotation.T)

    def __call__(self, inputs: Inputs) -> Tensor:
        inputs = self.guide(inputs)
        return self.scaling.decode(inputs, self.output(inputs).double())

    def predict(self, inputs: Inputs) -> Floats:
        """From arrays to an array."""
        if any(part.training for part in self.network.modules()):  # To ask is faster than to set.
            self.network.eval()
        with torch.no_grad():
            return self(*uploaded([inputs], self.device)).cpu().numpy()


def _turn(x: Tensor, vectors: Tensor, rotation: Tensor) -> Tensor:
    """Rv for the channels (vector, xyz) of each vector v."""
    turned = x.clone()
    turned[..., vectors] = x[..., vectors] @ rotation.T
    return turned
