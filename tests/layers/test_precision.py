"""Networks under autocast, against themselves in single precision."""

import pytest
import torch

from curvbench import Geometry
from curvbench.curvature.scales import Operators
from curvbench.layers.graph import mesh_graph
from curvbench.manifolds.triangulations import icosphere
from tests.networks import built, slow_except

HALF = torch.autocast("cpu", torch.bfloat16)


@pytest.mark.parametrize("name", slow_except("hermes", "fno", "ono", "curv-gt", "curvformer2"))
def test_a_network_trains_in_bfloat16(name):
    found = []
    for is_halved in True, False:
        network, geometry, x = built(name)
        with torch.autocast("cpu", torch.bfloat16, enabled=is_halved):
            output = network(x, geometry).float()
        output.square().mean().backward()
        gradients = [p.grad.flatten() for p in network.parameters() if p.grad is not None]
        found.append((output.detach(), torch.cat(gradients)))
    for rough, exact, tolerance in zip(*found, (0.05, 0.15), strict=True):
        assert 0 < (rough - exact).norm() < tolerance * exact.norm()


def test_sparse_products_and_solves_stay_in_single_precision():
    geometry, u = Geometry(icosphere(2)), torch.randn(3, 162, 4).bfloat16()
    operators, graph = Operators(geometry, 1.0, False, True), mesh_graph(geometry)

    def attend(u):
        return graph.attend(*[u.movedim(1, 0)] * 3)

    for operator in operators.solve, operators.derivatives, attend:
        with HALF:
            found = operator(u)
        assert torch.equal(found, operator(u.float()))


def squares(geometry):
    return geometry.positions @ geometry.positions.T


def test_what_is_derived_under_autocast_is_kept_in_full():
    geometry = Geometry(icosphere(1))
    with HALF:
        geometry.derived(squares)
    assert torch.equal(geometry.derived(squares), squares(geometry))
