"""Curvature-aware attention, as layers for any network.

Tangent fields are (batch, vertex, head, 2), in `geometry.frames`. No result depends on those
frames. A layer is built for one mesh, and layers with the same `partition_seed` share partitions.

Liao, Guan and Li, Curvature-aware Graph Attention for PDEs on Manifolds, 2025.
"""

import torch
from torch import Tensor, nn

from curvbench.core.errors import CurvbenchError
from curvbench.curvature import tangent
from curvbench.curvature.fields import CarriedFields
from curvbench.layers.geometry import Geometry


def gradient_lift(scalars: Tensor, geometry: Geometry) -> Tensor:
    """Turn scalar fields into tangent fields, as Remark 2 of Liao, Guan and Li (2025) does.

    Args:
        scalars (batch, vertex, head): One scalar field for each head.
        geometry: The shape.

    Returns:
        Their gradients times √area / 4π, as (batch, vertex, head, 2) in `geometry.frames`.
    """
    _check(scalars, geometry.vertex_count, scalars.shape[-1])
    return _batch_first(tangent.gradients(scalars.permute(1, 2, 0), geometry))


class CurvatureAwareAttention(nn.Module):
    """Eq. 18 and 19 of Liao, Guan and Li (2025): attention from tangent fields to tangent fields.

    h′ᵢ = σ(w̃₁⟨w̃₂, hᵢ⟩ + Σⱼ αᵢⱼ w₁⟨w₂, Γhⱼ⟩), with αᵢⱼ = softmaxⱼ ⟨a₁, hᵢ⟩⟨a₂, Γhⱼ⟩.

    Γ is transport along the edge from neighbour j, and σ scales a vector according to its length.
    Each head divides the mesh into subtrees, and its six parameters are carried to i from the root
    of i's subtree. See docs/papers.md.

    Args:
        geometry: The one shape that the layer is built for.
        heads: The number of heads.
        depth: The greatest number of edges from a vertex to its root.
        partition_seed: The seed of the subtrees. Layers with the same seed share them.
    """

    def __init__(
        self, geometry: Geometry, *, heads: int = 3, depth: int = 4, partition_seed: int = 0
    ) -> None:
        super().__init__()
        # In the order a₂, w₁, w̃₁, a₁, w₂, w̃₂: what each tensor gives, then what each one takes.
        self.fields = CarriedFields(
            geometry, 6, heads=heads, depth=depth, partition_seed=partition_seed
        )
        self.gate_bias = nn.Parameter(torch.zeros(heads))

    def forward(self, h: Tensor, geometry: Geometry) -> Tensor:
        """From `h` (batch, vertex, head, 2) on `geometry` to the same shape, so layers stack."""
        gives, takes = self.fields(geometry).chunk(2)
        _check(h, geometry.vertex_count, len(self.gate_bias), 2)
        tensors = gives[:, :, None] * takes[:, None]
        return _batch_first(tangent.attend(_batch_last(h), tensors, self.gate_bias, geometry))


class CotangentReadout(nn.Module):
    """Turn tangent fields back into scalars, as Remark 2 of Liao, Guan and Li (2025) does.

    Each head has two learned cotangent fields, since one would lose half of each vector.
    `geometry`, `heads`, `depth` and `partition_seed` are as in `CurvatureAwareAttention`.
    """

    def __init__(
        self, geometry: Geometry, *, heads: int = 3, depth: int = 4, partition_seed: int = 0
    ) -> None:
        super().__init__()
        self.fields = CarriedFields(
            geometry, 2, heads=heads, depth=depth, partition_seed=partition_seed
        )

    def forward(self, h: Tensor, geometry: Geometry) -> Tensor:
        """From `h` (batch, vertex, head, 2) on `geometry` to (batch, vertex, 2 · head)."""
        covectors = self.fields(geometry)
        _check(h, geometry.vertex_count, covectors.shape[-1], 2)
        return tangent.as_channels(tangent.transform(covectors, _batch_last(h)))


class CurvatureAwareMixer(nn.Module):
    """Lift, attend and read out, as one layer that can take the place of any attention.

    `width` is the number of channels. `geometry`, `heads`, `depth` and `partition_seed` are as in
    `CurvatureAwareAttention`.
    """

    def __init__(
        self,
        width: int,
        geometry: Geometry,
        *,
        heads: int = 3,
        depth: int = 4,
        partition_seed: int = 0,
    ) -> None:
        super().__init__()
        forest = {"heads": heads, "depth": depth, "partition_seed": partition_seed}
        self.attend = CurvatureAwareAttention(geometry, **forest)
        self.read = CotangentReadout(geometry, **forest)
        self.potentials = nn.Linear(width, heads, bias=False)  # A constant has no gradient.
        self.project = nn.Linear(2 * heads, width)

    def forward(self, h: Tensor, geometry: Geometry) -> Tensor:
        """From `h` (batch, vertex, width) on `geometry` to the same shape."""
        return self.carry(h.transpose(0, 1), None, geometry)[0].transpose(0, 1)

    def carry(self, h: Tensor, fields: Tensor | None, geometry: Geometry) -> tuple[Tensor, Tensor]:
        """As `forward`, but with `h` (vertex, batch, width) on `geometry`.

        Any tangent `fields` (2, vertex, head, batch) are added to the lifted ones, and those that
        attention makes of them come back too.
        """
        vectors = gradient_lift(self.potentials(h).transpose(0, 1), geometry)
        vectors = self.attend(
            vectors if fields is None else vectors + _batch_first(fields), geometry
        )
        return self.project(self.read(vectors, geometry).transpose(0, 1)), _batch_last(vectors)


def _batch_last(h: Tensor) -> Tensor:
    return h.permute(3, 1, 2, 0).contiguous()


def _batch_first(h: Tensor) -> Tensor:
    """A view, so that the next layer's `_batch_last` copies nothing."""
    return h.permute(3, 1, 2, 0)


def _check(tensor: Tensor, *sizes: int) -> None:
    if tensor.shape[1:] != sizes:
        axes = ", ".join(("batch", "vertex", "head", "2")[: len(sizes) + 1])
        raise CurvbenchError(
            f"Expected fields of shape ({axes}) = (batch, {', '.join(map(str, sizes))}), "
            f"not {tuple(tensor.shape)}."
        )
