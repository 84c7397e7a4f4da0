"""One suite for every built-in network."""

import pytest
import torch

from curvbench.core.errors import CurvbenchError
from curvbench.evaluation import checks
from curvbench.evaluation.budgets import BUDGETS
from curvbench.evaluation.registry import BUILT_IN, find_model
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.surfaces import SURFACES
from curvbench.manifolds.triangulations import icosphere

NETWORKS = [name for name, location in BUILT_IN.items() if ".classical." not in location]
POINTWISE = {"resnet"}
STEPS = 40
MOST_CHANNELS = {"in_channels": 6, "out_channels": 2}  # of any built-in task

pytestmark = pytest.mark.parametrize("name", NETWORKS)


@pytest.fixture(scope="module")
def largest():
    return Geometry(SURFACES["elliptic-paraboloid"].mesh())


def build(name, geometry, **arguments):
    model = find_model(name)
    torch.manual_seed(0)
    return model.cls(**arguments, **({"geometry": geometry} if model.takes_geometry else {}))


@pytest.mark.parametrize("check", checks.CHECKS)
def test_common_checks(name, check):
    if name in POINTWISE and check is checks.check_mixing:
        with pytest.raises(CurvbenchError, match="no vertex influence another"):
            check(name)
    else:
        check(name)


def test_the_cpu_size_is_under_the_ceiling(name, largest):
    network = build(name, largest, **MOST_CHANNELS)
    assert sum(p.numel() for p in network.parameters()) <= BUDGETS["cpu"].parameter_ceiling


def test_the_paper_size_runs(name):
    geometry, size = Geometry(icosphere(1)), find_model(name).cls.paper_size
    with torch.no_grad():
        network = build(name, geometry, in_channels=2, out_channels=1, **size)
        output = network(torch.randn(1, 42, 2), geometry)
    assert size
    assert output.shape == (1, 42, 1)
    assert output.isfinite().all()


def test_it_needs_no_more_than_it_says(name):
    mesh, needs = icosphere(1), find_model(name).needs
    faces = mesh.faces.copy()
    if "orientation" not in needs:
        faces[::2] = faces[::2, ::-1]
        faces = faces if "mesh" in needs else faces[:0]
    geometry = Geometry(Mesh(mesh.vertices, faces), mass=mesh.vertex_areas)
    network = build(name, geometry, in_channels=2, out_channels=1)
    assert network(torch.randn(2, 42, 2), geometry).isfinite().all()


def test_it_learns(name):
    """From smooth fields u and f, the target f − u, on samples that it has not seen."""
    geometry = Geometry(icosphere(1))
    network = build(name, geometry, in_channels=2, out_channels=1)
    optimizer = torch.optim.Adam(network.parameters(), 5e-3, fused=True)

    def relative_loss(samples):
        x = geometry.positions @ torch.randn(samples, 3, 2)
        target = x[..., 1:] - x[..., :1]
        return (network(x, geometry) - target).square().sum() / target.square().sum()

    for _ in range(STEPS):
        optimizer.zero_grad()
        relative_loss(4).backward()
        optimizer.step()
    network.eval()
    assert relative_loss(8) < 0.3
