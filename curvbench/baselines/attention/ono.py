from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from curvbench.layers.blocks import TransformerBlock, mlp, with_positions
from curvbench.layers.geometry import Geometry
from curvbench.layers.linear_attention import LinearAttention
from curvbench.layers.network import Network

MOMENTUM = 0.1  # the share of each training batch in the running covariance
RIDGE = 1e-6  # keeps the covariance positive definite, as a share of its mean eigenvalue


class ONO(Network):
    """One stream learns orthonormal functions ψ; another applies the kernel ψ diag(μ) ψᵀ.

    g ← TransformerBlock(g), ψ = MLP(g) L⁻ᵀ with LLᵀ their covariance, and
    h ← MLP(LN(h + ψ diag(μ) ψᵀh / N)) with μ > 0. The first stream uses linear attention.

    Xiao et al., Improved Operator Learning by Orthogonal Attention, 2024.
    """

    paper_size: ClassVar[Mapping[str, Any]] = {"width": 128, "layers": 8, "heads": 8, "rank": 32}

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        width: int = 32,
        layers: int = 2,
        heads: int = 2,
        rank: int = 16,
    ) -> None:
        super().__init__()
        self.lift_features = mlp(in_channels + 3, 2 * width, width)
        self.lift = mlp(in_channels + 3, 2 * width, width)
        self.blocks = nn.ModuleList(
            TransformerBlock(LinearAttention(width, heads=heads), width) for _ in range(layers)
        )
        self.kernels = nn.ModuleList(OrthogonalAttention(width, rank) for _ in range(layers))
        self.feed_forward = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), mlp(width, width, out_width))
            for out_width in [width] * (layers - 1) + [out_channels]
        )

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        x = with_positions(x, geometry)
        g, h = self.lift_features(x), self.lift(x)
        layers = zip(self.blocks, self.kernels, self.feed_forward, strict=True)
        for block, kernel, feed_forward in layers:
            g = block(g)
            h = feed_forward(h + kernel(g, h))
        return h


class OrthogonalAttention(nn.Module):
    covariance: Tensor

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.features = mlp(width, width, rank)
        self.raw_eigenvalues = nn.Parameter(torch.zeros(rank))
        self.register_buffer("covariance", torch.eye(rank))

    def forward(self, g: Tensor, h: Tensor) -> Tensor:
        basis = self.basis(g)
        eigenvalues = nn.functional.softplus(self.raw_eigenvalues)
        return basis @ (eigenvalues[:, None] / h.shape[1] * (basis.mT @ h))

    def basis(self, g: Tensor) -> Tensor:
        """ψ (batch, vertex, rank), whitened by the batch in training and by its memory after."""
        features = self.features(g)
        covariance = self.covariance.double()
        if self.training:
            # In single precision the sum's rounding would swamp the smallest eigenvalues.
            rows = features.flatten(0, 1).double()
            covariance = rows.T @ rows / len(rows)
            self.covariance.lerp_(covariance.detach().to(self.covariance.dtype), MOMENTUM)
        identity = torch.eye(len(covariance), dtype=covariance.dtype, device=covariance.device)
        ridge = RIDGE * covariance.diagonal().mean() * identity
        # Unlike `cholesky`, this lets NaN through, so that a diverged run is recorded as one.
        factor, _ = torch.linalg.cholesky_ex(covariance + ridge)
        whiten = torch.linalg.solve_triangular(factor, identity, upper=False)
        return features @ whiten.T.to(features.dtype)
