import torch
from torch.nn.functional import scaled_dot_product_attention

from curvbench.baselines.attention.graph_transformer import NeighbourAttention, NeighbourBlock
from curvbench.layers.graph import Graph

RECEIVERS, SENDERS = torch.cartesian_prod(torch.arange(6), torch.arange(6)).T


def test_on_a_complete_graph_it_is_ordinary_attention():
    torch.manual_seed(0)
    layer, h = NeighbourAttention(9).double(), torch.randn(6, 2, 9, dtype=torch.float64)
    parts = (part(h).transpose(0, 1) for part in (layer.query, layer.key, layer.value))
    expected = scaled_dot_product_attention(*parts).transpose(0, 1)
    torch.testing.assert_close(layer(h, Graph(RECEIVERS, SENDERS, 6)), expected)


def test_deleting_an_edge_changes_its_receiver_alone():
    torch.manual_seed(0)
    block, h = NeighbourBlock(9).double(), torch.randn(6, 2, 9, dtype=torch.float64)
    kept = (RECEIVERS != 2) | (SENDERS != 4)
    whole, cut = Graph(RECEIVERS, SENDERS, 6), Graph(RECEIVERS[kept], SENDERS[kept], 6)
    changed = (block(h, whole) - block(h, cut)).abs().amax((1, 2)) > 1e-9
    assert changed.tolist() == [False, False, True, False, False, False]
