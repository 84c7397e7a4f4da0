import pytest
import torch
from torch import nn

from curvbench.layers.narrow import NarrowLinear, narrow_layer_norm


def assert_alike(narrow, usual, shape, parameters=()):
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    results = [
        (y, *torch.autograd.grad(y.sin().sum(), [x, *parameters])) for y in (narrow(x), usual(x))
    ]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("shape", [(1, 5), (7, 3, 5)])
@pytest.mark.parametrize("bias", [True, False])
def test_values_and_gradients_are_the_usual_ones(shape, bias):
    torch.manual_seed(0)
    layer = NarrowLinear(5, 4, bias).double()
    assert_alike(layer, lambda x: nn.Linear.forward(layer, x), shape, list(layer.parameters()))
    assert_alike(narrow_layer_norm, nn.LayerNorm(5, elementwise_affine=False), shape)
