import pytest
import torch
from torch.nn.functional import silu

from curvbench.baselines.attention.gnot import CrossAttention, GatedExperts


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def test_queries_read_any_number_of_points_in_any_order():
    layer, h, function = CrossAttention(8, heads=2), torch.randn(2, 5, 8), torch.randn(2, 11, 8)
    read = layer(h, function)
    assert read.shape == h.shape
    torch.testing.assert_close(layer(h, function[:, torch.randperm(11)]), read)
    assert not layer(h, function[:, 1:]).allclose(read, atol=1e-4)


def test_separate_experts_are_blended_by_position_alone():
    layer, h, positions = GatedExperts(4, experts=3), torch.randn(2, 7, 4), torch.randn(7, 3)
    experts = [
        silu(h @ first.T + first_bias) @ second.T + second_bias
        for first, first_bias, second, second_bias in zip(
            layer.hidden.weight.chunk(3),
            layer.hidden.bias.chunk(3),
            layer.output.weight.chunk(3, dim=1),
            layer.biases.weight.T,
            strict=True,
        )
    ]
    gates = layer.gate(positions)
    torch.testing.assert_close(gates.sum(1), torch.ones(7))
    blend = (torch.stack(experts, dim=-1) * gates[:, None]).sum(-1)
    torch.testing.assert_close(layer(h, positions), blend)
