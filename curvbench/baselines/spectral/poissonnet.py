"""Scalars are (channel, vertex, batch). Gradients are (channel, 2, face, batch), in face frames."""

from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import gelu, softplus

from curvbench.layers.blocks import mlp, with_features
from curvbench.layers.channels_first import Affine, Turn, on_each_channel
from curvbench.layers.geometry import Geometry, invariant
from curvbench.layers.intrinsic import indices
from curvbench.layers.inverse import SparseInverse
from curvbench.layers.network import Need, Network
from curvbench.layers.placement import FEATURES, Placement
from curvbench.layers.precision import without_autocast
from curvbench.layers.sparse import SparseMatrix
from curvbench.manifolds.operators import (
    face_frame_gradient,
    mean_of_faces,
    stiffness,
)
from curvbench.manifolds.topology import connect, first_with_label

LENGTH = 0.3  # of the unit: a gradient is the change over this distance
REACHES = (1, 2)  # in those lengths, over which each half of the sources is smoothed
ROUNDING = 1e-4  # of a squared length, since a length has no derivative at zero
KNEE = 3  # deviations, beyond which an input grows only as its logarithm


class PoissonNet(Network):
    """Each block transforms the features' gradients on the faces, and integrates them again.

    g = ComplexMLP(r(h) e^(iθ(h)) ∇h), Δu = div g, and h ← h + MLP(h, u + v, tanh ∇h·Ag), which a
    second residual MLP follows. v is a smoothed source s(h). The published block has none, nor has
    this one with `sources=False`. Unless there are as many `potentials` as channels, only that
    many mixtures are differentiated. The coordinates' gradients and any input vectors join theirs
    in every block. `depth` counts the complex MLP's hidden layers.

    One vertex of each connected piece is held, which is exact, where the authors add 10⁻⁶ to the
    diagonal. Their optional dot products of gradients are always on. Numbers enter with the fields,
    and inputs beyond three deviations are compressed, because the blocks multiply their features.
    A vector target, which the paper lacks, gets a transformed gradient beside the linear head.

    Maesumi et al., PoissonNet: A Local-Global Approach for Learning on Surfaces, 2025.
    """

    needs: ClassVar[tuple[Need, ...]] = ("mesh", "orientation")
    paper_size: ClassVar[Mapping[str, Any]] = {
        "width": 128,
        "potentials": 128,
        "layers": 5,
        "depth": 2,
    }

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        in_vectors: Sequence = (),
        out_vectors: Sequence = (),
        width: int = 24,
        potentials: int = 8,
        layers: int = 4,
        depth: int = 1,
        sources: bool = True,
    ) -> None:
        super().__init__()
        self.in_vectors, self.out_vectors = tuple(chain(*in_vectors)), tuple(chain(*out_vectors))
        self.reaches = REACHES if sources else ()
        self.placement, given = Placement(), 3 + len(in_vectors)
        self.lift = Affine(in_channels + FEATURES, width)
        self.blocks = nn.ModuleList(
            PoissonBlock(width, potentials, given, depth, sources) for _ in range(layers)
        )
        self.project = Affine(width, out_channels)
        self.project_vectors = (
            GradientMLP(width, potentials, given, len(out_vectors)) if out_vectors else None
        )

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        places, unit = self.placement(geometry)
        faces = geometry.derived(Faces, unit * LENGTH, self.reaches)
        # Each block multiplies its features, so an outlier would be raised to a high power.
        x = KNEE * torch.asinh(x / KNEE)
        x = with_features(x, places).permute(2, 1, 0)
        frames = faces.gradient(places.T[:3, :, None]) / LENGTH  # (xyz, 2, face, 1)
        given = [frames.expand(-1, -1, -1, x.shape[-1])]
        if self.in_vectors:
            vectors = faces.mean(x.index_select(0, geometry.derived(indices, self.in_vectors)))
            given.append((vectors.unflatten(0, (-1, 3, 1)) * frames).sum(1))
        h = self.lift(x)
        for block in self.blocks:
            h = block(h, given, faces)
        y = self.project(h)
        if self.project_vectors:
            _, tangents = self.project_vectors(h, given, faces)
            vectors = faces.to_vertices((tangents[:, None] * frames).sum(2).flatten(0, 1))
            y = y.index_add(0, geometry.derived(indices, self.out_vectors), vectors.to(y.dtype))
        return y.permute(2, 1, 0)


@invariant
class Faces:
    """The operators of one mesh, with gradients as changes over a `length`."""

    def __init__(
        self, geometry: Geometry, length: float, reaches: Sequence[float] = REACHES
    ) -> None:
        by_face = face_frame_gradient(mesh := geometry.mesh)
        gradient = sparse.vstack([by_face[0::2], by_face[1::2]])
        # Holding one vertex of each piece makes the matrix definite, and changes only the means.
        pieces, vertices = connect(mesh.vertex_count, *mesh.edges.T), np.arange(mesh.vertex_count)
        held = np.isin(vertices, first_with_label(pieces)).astype(float)
        shares = mesh.vertex_areas / np.bincount(pieces, mesh.vertex_areas)[pieces]
        laplacian, areas = stiffness(mesh), mesh.vertex_areas / length**2
        self._inverse, *self._screened = (
            SparseInverse(laplacian + sparse.diags_array(diagonal), geometry)
            for diagonal in (held, *(areas / reach**2 for reach in reaches))
        )
        self._reaches = reaches
        self._pieces = geometry.tensor(pieces)
        self._areas = geometry.tensor(areas)[:, None, None]
        self._gradient, self._divergence, self._mean, self._to_vertices, self._piece_means = (
            SparseMatrix.from_scipy(matrix, geometry)
            for matrix in (
                length * gradient,
                gradient.T * np.tile(mesh.face_areas, 2) / length,
                mesh.incidence.T / 3,
                mean_of_faces(mesh),
                sparse.csr_array((shares, (pieces, vertices))),
            )
        )

    def gradient(self, h: Tensor) -> Tensor:
        return on_each_channel(self._gradient, h).unflatten(1, (2, -1))

    def mean(self, h: Tensor) -> Tensor:
        """Of each face's corners."""
        return on_each_channel(self._mean, h)

    def to_vertices(self, values: Tensor) -> Tensor:
        return on_each_channel(self._to_vertices, values)

    @without_autocast
    def integrate(self, g: Tensor) -> Tensor:
        """The u with Δu = div g, no mean on any piece, and no flux but g's through a boundary."""
        u = self._inverse @ (self._divergence @ g.flatten(1, 2).transpose(0, 1))
        return (u - (self._piece_means @ u).index_select(0, self._pieces)).transpose(0, 1)

    @without_autocast
    def smooth(self, source: Tensor) -> Tensor:
        """The v with v − r²Δv = r source, for each reach r.

        Unscreened, the gain would grow with a shape's length squared, and compound over the blocks.
        """
        loads = (self._areas * source.transpose(0, 1)).chunk(len(self._reaches), dim=1)
        parts = zip(self._screened, loads, self._reaches, strict=False)
        return torch.cat([inverse @ load / r for inverse, load, r in parts], dim=1).transpose(0, 1)


class GradientMLP(nn.Module):
    """Gradients are turned and stretched as the scalars on their face ask, and then mixed."""

    def __init__(
        self, width: int, potentials: int, given: int, fan_out: int, depth: int = 0
    ) -> None:
        super().__init__()
        arrows = potentials + given
        self.potentials = Affine(width, potentials) if potentials != width else nn.Identity()
        # A linear map commutes with a face's mean, and there are half as many vertices as faces.
        self.sense, self.modulate = Affine(width, arrows), Affine(arrows, 2 * arrows)
        widths = [arrows, *[potentials] * depth, fan_out]
        self.turns = nn.ModuleList(Turn(*pair) for pair in pairwise(widths))
        self.biases = nn.ParameterList(torch.zeros(potentials, 1, 1) for _ in range(depth))

    def forward(self, h: Tensor, given: list[Tensor], faces: Faces) -> tuple[Tensor, Tensor]:
        """The gradients, and what becomes of them and of the `given` tangent fields."""
        gradients = faces.gradient(self.potentials(h))
        x, y = torch.cat([gradients, *given]).unbind(1)
        angles, stretches = self.modulate(gelu(faces.mean(self.sense(h)))).chunk(2)
        stretches = softplus(stretches)
        a, b = stretches * angles.cos(), stretches * angles.sin()
        g = torch.stack([torch.addcmul(a * x, b, y, value=-1), torch.addcmul(a * y, b, x)], dim=1)
        for turn, bias in zip(self.turns, self.biases, strict=False):
            x, y = (g := turn(g)).unbind(1)
            lengths = torch.addcmul(x * x + ROUNDING, y, y).sqrt()
            g = g * (gelu(lengths + bias) / lengths)[:, None]
        return gradients, self.turns[-1](g)


class PoissonBlock(nn.Module):
    def __init__(self, width: int, potentials: int, given: int, depth: int, sources: bool) -> None:
        super().__init__()
        self.transform = GradientMLP(width, potentials, given, potentials, depth)
        self.partners = Turn(potentials, potentials)
        self.source = Affine(width, potentials) if sources else None
        self.update = mlp(width + 2 * potentials, width, width, linear=Affine)
        self.refine = mlp(width, width, width, linear=Affine)
        self.scales = nn.Parameter(torch.ones(2, width, 1, 1))

    def forward(self, h: Tensor, given: list[Tensor], faces: Faces) -> Tensor:
        old, new = self.transform(h, given, faces)
        products = faces.to_vertices((old * self.partners(new)).sum(1)).tanh()
        u = faces.integrate(new)
        if self.source:
            u = u + faces.smooth(self.source(h))
        h = h + self.scales[0] * self.update(torch.cat([h, u, products]))
        return h + self.scales[1] * self.refine(h)
