"""Training speed of `gat` against the same network with torch_geometric's layers.

Run from the repository's root: python benchmarks/gat.py [--keep-freed-memory]
"""

import statistics
import sys
import time
from pathlib import Path

import torch

from curvbench.baselines.graph.gat import GAT
from curvbench.core.allocator import keep_freed_memory
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.surfaces import SURFACES
from curvbench.training.budgets import BUDGETS

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.baselines.gat_reference import with_torch_geometric

ROUNDS, STEPS, TARGET = 6, 4, 3


def step_seconds(models, x, geometry):
    """Each model's median time for a step of Adam. They take turns, so noise hits both alike."""
    optimisers = [torch.optim.Adam(model.parameters()) for model in models]
    times = [[] for _ in models]
    for _ in range(ROUNDS):
        for model, optimiser, record in zip(models, optimisers, times, strict=True):
            for _ in range(STEPS):
                start = time.perf_counter()
                optimiser.zero_grad()
                (model(x, geometry) - x[..., :1]).square().mean().backward()
                optimiser.step()
                record.append(time.perf_counter() - start)
    return [statistics.median(record) for record in times]


def main():
    if "--keep-freed-memory" in sys.argv:  # as the training loop does; it helps both
        keep_freed_memory()
    torch.manual_seed(0)
    mesh = SURFACES["wrinkle"].mesh()
    geometry = Geometry(mesh)
    print(f"Wrinkle, {torch.get_num_threads()} threads; samples a second")
    for budget, size in {"cpu": {}, "paper": GAT.paper_size}.items():
        batch = BUDGETS[budget].batch_size
        x = torch.randn(batch, mesh.vertex_count, 3)
        model = GAT(in_channels=3, out_channels=1, **size)
        twin = with_torch_geometric(model, mesh, batch)
        torch.testing.assert_close(model(x, geometry), twin(x, geometry), atol=1e-4, rtol=1e-4)
        ours, theirs = step_seconds([model, twin], x, geometry)
        print(
            f"{budget} size, batch {batch}: gat {batch / ours:.0f}, "
            f"torch_geometric {batch / theirs:.0f}: {theirs / ours:.1f}× (target {TARGET}×)"
        )


if __name__ == "__main__":
    main()
