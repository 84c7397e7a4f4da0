from itertools import combinations

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from curvbench.baselines.attention.graph_transformer import NeighbourAttention, NeighbourBlock
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.mesh import Mesh

COMPLETE = list(combinations(range(6), 3))
# Its hub has 39 neighbours, one vertex has 9, the others have few, and the last has none.
FAN = [(0, i, i + 1) for i in range(1, 39)] + [(1, i, i + 1) for i in range(2, 9)]


def joined(faces, count):
    vertices = np.random.default_rng(0).normal(size=(count, 3))
    return Geometry(Mesh(vertices, np.array(faces)), dtype=torch.float64)


@pytest.mark.parametrize(("faces", "count"), [(COMPLETE, 6), (FAN, 41)], ids=["complete", "fan"])
def test_it_is_ordinary_attention_masked_by_the_graph(faces, count):
    torch.manual_seed(0)
    layer, geometry = NeighbourAttention(9).double(), joined(faces, count)
    h = torch.randn(count, 2, 9, dtype=torch.float64, requires_grad=True)
    mask = torch.tensor(geometry.mesh.adjacency.toarray() + np.eye(count) > 0)
    parts = (part(h).transpose(0, 1) for part in (layer.query, layer.key, layer.value))
    dense = scaled_dot_product_attention(*parts, None if faces is COMPLETE else mask)
    results = [
        (y, *torch.autograd.grad(y.sin().sum(), [h, *layer.parameters()]))
        for y in (layer(h, geometry), dense.transpose(0, 1))
    ]
    torch.testing.assert_close(*results)


def test_deleting_an_edge_changes_its_ends_alone():
    torch.manual_seed(0)
    block, h = NeighbourBlock(9).double(), torch.randn(6, 2, 9, dtype=torch.float64)
    cut = joined([face for face in COMPLETE if not {2, 4} <= set(face)], 6)
    changed = (block(h, joined(COMPLETE, 6)) - block(h, cut)).abs().amax((1, 2)) > 1e-9
    assert changed.tolist() == [False, False, True, False, True, False]
