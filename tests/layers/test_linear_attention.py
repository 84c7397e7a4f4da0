import pytest
import torch
from torch.testing import assert_close

from curvbench.core.errors import CurvbenchError
from curvbench.layers.linear_attention import LinearAttention


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return LinearAttention(5, 6, heads=2).double()


def test_it_equals_the_quadratic_form(layer):
    h, context = (torch.randn(2, n, 5, dtype=torch.float64, requires_grad=True) for n in (4, 7))
    mass = torch.rand(7, dtype=torch.float64)
    heads = []
    for head in (slice(0, 3), slice(3, 6)):
        q = layer.query(h)[..., head].softmax(-1)
        k = layer.key(context)[..., head].softmax(-1)
        weights = q @ k.mT * mass
        heads.append(q + weights / weights.sum(-1, keepdim=True) @ layer.value(context)[..., head])
    fast, slow = layer(h, context, mass), torch.cat(heads, dim=-1)
    assert_close(fast, slow)
    inputs, grad = [h, context, *layer.parameters()], torch.randn_like(slow)
    assert_close(torch.autograd.grad(fast, inputs, grad), torch.autograd.grad(slow, inputs, grad))


def test_a_point_of_double_mass_counts_as_two(layer):
    h = torch.randn(1, 3, 5, dtype=torch.float64)
    mass = 1e-9 * torch.tensor([1.0, 1.0, 2.0], dtype=torch.float64)
    assert_close(layer(h, mass=mass), layer(h, h[:, [0, 1, 2, 2]]))


def test_heads_must_divide_the_width():
    with pytest.raises(CurvbenchError, match="multiple of the number of heads"):
        LinearAttention(8, heads=3)
