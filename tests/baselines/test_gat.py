import pytest
import torch
from torch.testing import assert_close

from curvbench.baselines.graph.gat import GAT, GraphAttention
from curvbench.layers.geometry import Geometry
from curvbench.layers.graph import mesh_graph
from curvbench.manifolds.surfaces import SURFACES

pytest.importorskip("torch_geometric")
from tests.baselines.gat_reference import with_torch_geometric

MESH = SURFACES["wrinkle"].mesh(7)


@pytest.fixture
def geometry():
    torch.manual_seed(0)
    return Geometry(MESH, dtype=torch.float64)


@pytest.mark.parametrize(("width", "heads"), [(16, 2), (9, 3)])
def test_it_equals_torch_geometric_in_outputs_and_gradients(geometry, width, heads):
    ours = GAT(in_channels=2, out_channels=3, width=width, heads=heads, layers=2).double()
    for layer in ours.attend:
        torch.nn.init.normal_(layer.bias)
    theirs = with_torch_geometric(ours, MESH, batch=3)
    x = torch.randn(3, MESH.vertex_count, 2, dtype=torch.float64)
    outputs = [model(x, geometry) for model in (ours, theirs)]
    assert_close(*outputs)
    sum(output.square().sum() for output in outputs).backward()
    assert_close(ours.lift.weight.grad, theirs.lift.weight.grad)
    for layer, twin in zip(ours.attend, theirs.attend, strict=True):
        assert_close(layer.weight.grad, twin.conv.lin.weight.grad)
        assert_close(layer.as_sender.grad, twin.conv.att_src.grad[0])
        assert_close(layer.as_receiver.grad, twin.conv.att_dst.grad[0])
        assert_close(layer.bias.grad, twin.conv.bias.grad)


def test_a_layer_hears_exactly_the_vertex_and_its_neighbours(geometry):
    h = torch.randn(MESH.vertex_count, 1, 4, dtype=torch.float64, requires_grad=True)
    GraphAttention(4, 8).double()(h, mesh_graph(geometry, loops=True))[24].sum().backward()
    heard = h.grad.abs().sum(dim=(1, 2)).nonzero().flatten().tolist()
    assert heard == sorted([24, *MESH.adjacency[[24]].indices])
