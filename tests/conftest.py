import shutil
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

import curvbench
from curvbench.cli.main import main


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CURVBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def independent_of_time():
    """Slow work would get helpers, which see no test's patches, and lines on standard error."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        patch.setattr("curvbench.core.heartbeat.LOG_SECONDS", 3600)
        yield


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """small(surface, pde, **options): a dataset that tests share, and so must not change."""

    @cache
    def make(surface="wrinkle", pde="heat", **options):
        options = {"trajectories": 30, "resolution": 1 if surface == "sphere" else 12} | options
        path = tmp_path_factory.mktemp("data") / "small.zarr"
        return curvbench.generate(path, surface=surface, pde=pde, **options)

    return make


@pytest.fixture
def own_copy(small, tmp_path):
    """The path of a dataset that a test may damage."""
    return shutil.copytree(small().path, tmp_path / "copy.zarr")


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in a scratch folder. Any traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def record_property(record_property):
    """With plain numbers, since pytest's workers cannot send numpy's."""
    return lambda name, value: record_property(name, np.asarray(value).tolist())
