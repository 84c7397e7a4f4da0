import warnings

import pytest

from curvbench import import_meshes


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my runs").mkdir()
    return tmp_path / "my runs"


@pytest.fixture
def imported(folder):
    """Imports `folder`. No warning may stand in for a value, so none is looked at."""

    def run(targets="u", **options):
        with warnings.catch_warnings(action="ignore"):
            out = folder.with_name("out.zarr")
            return import_meshes(folder, out, targets=targets, overwrite=True, **options)

    return run
