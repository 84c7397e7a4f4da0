"""The memory that training takes. A network that will not fit is refused before it starts."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor, nn

from curvbench.core.limits import require_memory
from curvbench.core.user_errors import user_errors
from curvbench.datasets.samples import Samples
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.surfaces import Torus
from curvbench.training.options import Options

PROBE_RESOLUTIONS = (24, 36, 48)  # of tori, with 288 to 1,152 vertices
HEADROOM = 1.5  # for gradients and temporaries, which autograd does not save
SMALL_BATCH = 10_000  # samples times vertices, below which the check would be most of a run

Build = Callable[[Geometry], nn.Module]


def require_room(
    name: str,
    build: Build,
    channels: int,
    train: Samples,
    options: Options,
    device: torch.device,
    rehearsed: Callable[[], Geometry],
) -> None:
    """`rehearsed` gives a shape of the data once the network has run on it, or explains a fault."""
    vertices, on_grid = train.domains.most_vertices, train.header.grid_shape is not None
    vertices = min(vertices, options.points or vertices)
    on_one_shape = int(np.bincount(train.shape_index).max()) * train.windows
    batch_size = min(options.batch_size or 1, on_one_shape)
    held = batch_size * options.unroll  # Autograd keeps every step of a rollout.
    if vertices * held < SMALL_BATCH:
        return
    try:
        size = estimate_bytes(build, channels, vertices, held, on_grid)
    except Exception:  # A network need not run on any mesh but those of its data.
        geometry = rehearsed()
        with user_errors(f"Calling {name} in training"):
            size = _step_bytes(build, channels, geometry, held) * vertices / geometry.vertex_count
    flags = "--batch-size or --unroll" if options.unroll > 1 else "--batch-size"
    require_memory(
        f"Training {name} on {vertices:,} vertices in batches of {batch_size}",
        size,
        f"Lower {flags}, use a smaller model or mesh, or give --points 10000.",
        free=_free_on(device) if device.type == "cuda" else None,
    )


def _free_on(gpu: torch.device) -> int:
    """The driver counts as used the blocks that torch only keeps for later."""
    cached = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    return torch.cuda.mem_get_info(gpu)[0] + cached


def estimate_bytes(
    build: Build, channels: int, vertices: int, batch_size: int, on_grid: bool = True
) -> float:
    """What autograd saves on small meshes, fitted as a + bN + cN² and extrapolated."""
    sizes, measured = [], []
    for resolution in PROBE_RESOLUTIONS:
        grid_shape = Torus().grid_shape(resolution) if on_grid else None
        geometry = Geometry(Torus().mesh(resolution), grid_shape=grid_shape)
        sizes.append(geometry.vertex_count)
        measured.append(_step_bytes(build, channels, geometry, batch_size))
    powers = (np.array([*sizes, vertices])[:, None] / sizes[-1]) ** np.arange(3)
    return float(powers[-1] @ nnls(powers[:-1], measured)[0])


def _step_bytes(build: Build, channels: int, geometry: Geometry, batch_size: int) -> float:
    network = build(geometry)
    x = torch.randn(2, geometry.vertex_count, channels, device=geometry.device)
    one, two = (_saved_bytes(network, x[:count].clone(), geometry) for count in (1, 2))
    # Weights, their gradients, Adam's two moments and the best epoch's copy.
    weights = 5 * sum(parameter.nbytes for parameter in network.parameters())
    return weights + HEADROOM * (one + (batch_size - 1) * (two - one))


def _saved_bytes(network: nn.Module, x: Tensor, geometry: Geometry) -> int:
    storages = {}

    def record(tensor: Tensor) -> Tensor:
        if tensor.layout == torch.strided:
            storage = tensor.untyped_storage()
            storages[storage.data_ptr()] = storage
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record, lambda tensor: tensor):
        network(x, geometry)
    return sum(storage.nbytes() for storage in storages.values())
