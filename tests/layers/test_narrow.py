import pytest
import torch
from torch import nn

from curvbench.layers.narrow import NarrowLayerNorm, NarrowLinear


@pytest.mark.parametrize("shape", [(1, 5), (7, 3, 5)])
@pytest.mark.parametrize(
    ("narrow", "usual", "arguments"),
    [
        (NarrowLinear, nn.Linear, (5, 4)),
        (NarrowLinear, nn.Linear, (5, 4, False)),
        (NarrowLayerNorm, nn.LayerNorm, (5,)),
    ],
)
def test_values_and_gradients_are_the_usual_ones(narrow, usual, arguments, shape):
    torch.manual_seed(0)
    layer, x = narrow(*arguments).double(), torch.randn(shape).double().requires_grad_()
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    results = []
    for y in (layer(x), usual.forward(layer, x)):
        results.append((y, *torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])))
    torch.testing.assert_close(*results)
