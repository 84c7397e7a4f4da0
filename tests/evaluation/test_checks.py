"""Each check must catch the fault that it is for, and only that one."""

import pytest
import torch
from torch import nn

from curvbench.core.errors import CurvbenchError
from curvbench.evaluation import checks


class Sound(nn.Module):
    def __init__(self, *, in_channels, out_channels, width=8):
        super().__init__()
        self.lift = nn.Linear(in_channels, width)
        self.project = nn.Linear(width, out_channels)
        nn.init.zeros_(self.project.weight)

    def forward(self, x, geometry):
        return self.project(self.mix(self.lift(x)))

    def mix(self, h):
        return h + h.mean(1, keepdim=True)


class SequencesOfOne(Sound):
    def mix(self, h):
        alone = h[:, :, None]
        return nn.functional.scaled_dot_product_attention(alone, alone, alone)[:, :, 0]


class OnlyNormalises(Sound):
    def __init__(self, **size):
        super().__init__(**size)
        self.norm = nn.InstanceNorm1d(8)

    def mix(self, h):
        return h + self.norm(h.mT).mT


class LeaksAcrossTheBatch(Sound):
    def mix(self, h):
        return h + h.mean((0, 1))


class KeepsDropoutOn(Sound):
    def mix(self, h):
        return nn.functional.dropout(super().mix(h), 0.1)


class ReadsIndices(Sound):
    def mix(self, h):
        return h + h.roll(1, dims=1)


class HasASpareLayer(Sound):
    def __init__(self, **size):
        super().__init__(**size)
        self.spare = nn.Linear(1, 1)


class ForgetsItsFeatures(Sound):
    def __init__(self, **size):
        super().__init__(**size)
        self.features = torch.randn(8)

    def mix(self, h):
        return super().mix(h) * self.features


def failures(network):
    failed = set()
    for check in checks.CHECKS:
        try:
            check(network)
        except CurvbenchError:
            failed.add(check.__name__.removeprefix("check_"))
    return failed


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        (Sound, set()),
        (SequencesOfOne, {"mixing"}),
        (OnlyNormalises, {"mixing"}),
        (LeaksAcrossTheBatch, {"batch_independence"}),
        (KeepsDropoutOn, {"repeatability", "batch_independence", "relabelling", "saving"}),
        (ReadsIndices, {"relabelling"}),
        (HasASpareLayer, {"gradients"}),
        (ForgetsItsFeatures, {"saving"}),
    ],
)
def test_each_fault_is_caught(network, expected):
    assert failures(network) == expected


def test_a_grid_model_gets_a_grid_and_may_read_indices():
    class OnAGrid(Sound):
        needs = ("grid",)

        def forward(self, x, geometry):
            h = self.lift(x).unflatten(1, geometry.grid_shape)
            return self.project(h + h.roll(1, dims=1)).flatten(1, 2)

    checks.check_network(OnAGrid, width=3)


def test_one_error_lists_every_fault():
    class Both(HasASpareLayer, ReadsIndices):
        pass

    with pytest.raises(CurvbenchError, match=r"(?s)renumbered.*spare\.weight"):
        checks.check_network(Both)


def test_a_wrong_shape_and_an_instance_are_refused():
    class Transposed(Sound):
        def forward(self, x, geometry):
            return super().forward(x, geometry).mT

    with pytest.raises(CurvbenchError, match=r"not \(batch, vertex, out_channels\)"):
        checks.check_network(Transposed)
    with pytest.raises(CurvbenchError, match="not an instance"):
        checks.check_network(Sound(in_channels=1, out_channels=1))


def test_a_file_is_named_as_on_the_command_line():
    checks.check_network(f"{__file__}:Sound")


def test_an_exception_in_the_network_is_reported_with_its_line():
    class OnlyFloat32(Sound):
        def mix(self, h):
            return h @ torch.eye(8)

    with pytest.raises(CurvbenchError, match=r"in float64 failed at .*test_checks\.py, line"):
        checks.check_network(OnlyFloat32)


def test_the_callers_random_numbers_are_left_alone():
    before = torch.get_rng_state()
    checks.check_network(Sound)
    assert torch.equal(torch.get_rng_state(), before)
