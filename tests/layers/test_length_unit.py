"""The unit of length that a network keeps, which the host reads only when it has changed."""

import math
from copy import deepcopy

import pytest
import torch

from curvbench import Geometry
from curvbench.layers.blocks import length_unit
from curvbench.manifolds.triangulations import icosphere


def test_it_follows_every_change_of_the_buffer():
    geometry, layer = Geometry(icosphere(1)), torch.nn.Module()
    layer.register_buffer("unit", torch.zeros(()))
    own = length_unit(layer.unit, geometry, training=False)
    assert own == pytest.approx(math.sqrt(geometry.mesh.area) / (4 * math.pi))
    assert layer.unit == 0
    assert length_unit(layer.unit, geometry, training=True) == own == layer.unit.item()
    for value, changed in enumerate([layer, deepcopy(layer), layer.double()], 2):
        changed.load_state_dict({"unit": torch.tensor(value)})
        assert length_unit(changed.unit, geometry, training=True) == value
    with torch.inference_mode():
        assert length_unit(torch.tensor(7.0), geometry, training=False) == 7
