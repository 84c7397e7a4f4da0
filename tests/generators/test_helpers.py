"""The check of the truth, while other processes make the trajectories."""

import time

import numpy as np
import pytest

from curvbench import CurvbenchError, Dataset, generate, load_task
from curvbench.core import workers
from curvbench.core.crew import Crew
from curvbench.core.errors import Diagnostic
from curvbench.generators import tasks
from curvbench.generators.core_suite.evolving import EvolvingGenerator
from curvbench.generators.generator import Generator
from curvbench.symbolic.waves import PlaneWaves

SPIRALS = {"surface": "blobs", "pde": "barkley", "pde_args": {"diffusivity": 0.04}, "steps": 1}
SPIRALS |= {"resolution": 200, "trajectories": 3, "refinements": 3, "dtype": "float64"}
pytestmark = pytest.mark.filterwarnings("ignore:The solution is under-resolved")


@pytest.fixture
def helped(monkeypatch):
    """The default on two cores, with a check that lasts until a helper has delivered."""
    delivered, post, check = [], Crew._post, Generator.check

    def slow_check(generator):
        for _ in range(6000):
            if delivered:
                return check(generator)
            time.sleep(0.02)
        pytest.fail("No helper made anything during the check.")

    def start():
        monkeypatch.setattr(workers, "usable_cores", lambda: 2)
        monkeypatch.setattr(workers, "PATIENCE", 0)
        monkeypatch.setattr(Crew, "_post", lambda *a, **k: delivered.append(post(*a, **k)))
        monkeypatch.setattr(Generator, "check", slow_check)

    return start


def test_helpers_change_no_bit(tmp_path, helped):
    alone = generate(tmp_path / "alone", **SPIRALS, workers=1)
    helped()
    assert generate(tmp_path / "helped", **SPIRALS).header == alone.header  # with its digest


def test_the_first_use_of_a_task_has_helpers(tmp_path, monkeypatch, helped):
    monkeypatch.setenv("CURVBENCH_CACHE", str(tmp_path))
    helped()
    assert len(load_task("sphere/heat")) == tasks.task_recipe("sphere/heat").trajectories


def test_a_refused_truth_leaves_what_was_there(tmp_path, monkeypatch, helped):
    options = {"surface": "sphere", "resolution": 1, "trajectories": 200}
    before = generate(tmp_path / "d", **options).digest
    helped()
    monkeypatch.setattr(
        "curvbench.generators.on_surfaces.SurfaceGenerator.diagnostics",
        [Diagnostic("Wrong.", True)],
    )
    with pytest.raises(CurvbenchError, match="Wrong"):
        generate(tmp_path / "d", **options, seed=1, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["d"]
    assert Dataset(tmp_path / "d").digest == before


def test_the_checked_block_is_solved_once(tmp_path, monkeypatch):
    solved, living = [], EvolvingGenerator._living
    monkeypatch.setattr(
        EvolvingGenerator, "_living", lambda self, keys: solved.extend(keys) or living(self, keys)
    )
    generate(tmp_path / "d", **SPIRALS)
    assert len(solved) == 3


def test_the_starts_waves_are_their_cosines():
    rng = np.random.default_rng(0)
    waves, points = PlaneWaves.in_band(rng, (2, 4)), 10 * rng.normal(size=(5000, 3))
    expected = (np.exp(1j * points @ waves.wavevectors.T) @ waves.amplitudes).real
    np.testing.assert_allclose(waves.quickly(points), expected, rtol=0, atol=1e-13)
